"""How the lower layers tell of their work without printing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]


class Progress:
    """Ignores every event; the command line overrides it. May be called from several threads."""

    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        """Cover one long step. The callable that it yields reports more bytes done."""
        yield lambda count: None

    def counting(self, title: str, total: int | None, unit: str) -> AbstractContextManager[Advance]:
        """A step whose callable reports more things done. `unit` is their plural."""
        return self.step(title)

    def note(self, text: str) -> None:
        """Tell of a choice made for the user."""

    def warn(self, text: str) -> None:
        """Tell of something that the user should act on."""


SILENT = Progress()
