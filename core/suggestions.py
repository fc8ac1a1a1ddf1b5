"""What to say after a name that is not known."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def closest(typed: str, known: Iterable[str]) -> str | None:
    """The name that was probably meant, whatever its case."""
    folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(typed.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def did_you_mean(typed: str, known: Iterable[str]) -> str:
    """Where the names are too many to list: a question after a space, or nothing."""
    close = closest(typed, known)
    return f" Did you mean {close!r}?" if close else ""


def suggest(typed: str, known: Iterable[str], plural: str) -> str:
    """For instance "Did you mean 'pi-5'? Targets: pi-5, orin-nx.", where `plural` is "Targets"."""
    names = list(known)
    return f"{did_you_mean(typed, names)} {plural}: {', '.join(names) or 'none'}.".lstrip()
