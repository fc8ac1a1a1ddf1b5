"""All printing: results to stdout, progress and messages to stderr.

Names come from models, files and devices, so no text is read as markup or as a terminal command.
"""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import click
import rich.progress
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from edgeinfer.core.progress import Advance, Progress
from edgeinfer.core.text import encodable, encodable_json

# Control characters but tab and newline, and those that reverse the text's direction.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_LOG_SECONDS = 5

_stderr = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """`text` with whatever a terminal would obey spelled out as an escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], encodable(text).replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n").replace("\t", r"\t")


def print_text(text: str = "", *, colour: str | None = None) -> None:
    """A result, on stdout. `colour` (red, green, yellow) shows on a terminal only."""
    click.secho(printable(text), fg=colour)


def print_path(path: Path) -> None:
    """A script must be able to open what it reads, so it gets a name's undecodable bytes too."""
    if sys.stdout.isatty() or _UNSAFE.search(str(path)):
        print_text(str(path))
    else:
        click.echo(os.fsencode(path))


def print_json(document: object) -> None:
    """One JSON document on stdout. For a pydantic model, pass `model_dump(mode="json")`."""
    click.echo(json.dumps(encodable_json(document), indent=2, allow_nan=False))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()
) -> None:
    """One line a row, never wrapped or cut, so that grep works. `right` names number columns."""
    lines = [[one_line(str(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = []
        for header, width, cell in zip(headers, widths, line, strict=True):
            gap = " " * (width - cell_len(cell))
            cells.append(gap + cell if header in right else cell + gap)
        click.secho("  ".join(cells).rstrip(), bold=number == 0 or None)


def print_error(text: str) -> None:
    _message("error: ", "bold red", text)


def _message(label: str, style: str, text: str) -> None:
    _stderr.print(Text.assemble((label, style), printable(text)))


class TerminalProgress(Progress):
    """Live lines on a terminal; in a log, a line as each step starts, and counts now and then."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._display = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            _AmountColumn(),
            rich.progress.TimeElapsedColumn(),
            console=_stderr,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        with self._show(one_line(title), total_bytes, None) as advance:
            yield advance

    def counting(self, title: str, total: int | None, unit: str) -> AbstractContextManager[Advance]:
        return self.step(title) if total == 1 else self._show(one_line(title), total, unit)

    @contextmanager
    def _show(self, title: str, total: int | None, unit: str | None) -> Iterator[Advance]:
        started = logged = time.monotonic()
        done = 0

        def log(count: int) -> None:
            nonlocal done, logged
            done += count
            if unit and (done == total or time.monotonic() - logged >= _LOG_SECONDS):
                logged = time.monotonic()
                _message("", "", _count_text(done, total, unit))

        if not _stderr.is_interactive:
            _message("", "", f"{title}...")
            yield log
            return
        with self._lock:
            task = self._display.add_task(title, total=total, unit=unit)
            self._display.start()
        try:
            yield lambda count: self._display.advance(task, count)
        finally:
            with self._lock:
                self._display.remove_task(task)
                if not self._display.tasks:
                    self._display.stop()
        _stderr.print(f"{title} ({time.monotonic() - started:.1f} s)", style="dim")

    def note(self, text: str) -> None:
        _message("note: ", "cyan", text)

    def warn(self, text: str) -> None:
        _message("warning: ", "bold yellow", text)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold the live lines, and other threads' questions, while the user is asked something."""
        with self._lock:
            self._display.stop()
            try:
                yield
            finally:
                if self._display.tasks:
                    self._display.start()


def _count_text(done: float, total: float | None, unit: str) -> str:
    return f"{done:.0f} of {total:.0f} {unit}" if total else f"{done:.0f} {unit}"


class _AmountColumn(rich.progress.DownloadColumn):
    def render(self, task: rich.progress.Task) -> Text:
        if unit := task.fields.get("unit"):
            return Text(_count_text(task.completed, task.total, unit))
        if task.total is None:
            return Text()
        return Text.assemble(f"{task.percentage:3.0f}% ", super().render(task))
