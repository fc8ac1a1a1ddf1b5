"""What to say after a name that is not known."""

import difflib
from collections.abc import Iterable


def suggest(typed: str, known: Iterable[str], plural: str) -> str:
    """For instance "Did you mean 'pi-5'? Targets: pi-5, orin-nx.", where `plural` is "Targets"."""
    names = list(known)
    close = difflib.get_close_matches(typed, names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}{plural}: {', '.join(names) or 'none'}."
