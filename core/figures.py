"""Numbers as people read them, the same in messages, tables and reports."""

import math


def figure(value: float) -> str:
    """About three significant digits, with no exponent."""
    digits = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:,.{min(max(digits, 0), 5)}f}"


def size_text(count: int) -> str:
    if count >= 999_950_000:
        return f"{count / 1e9:,.2f} GB"
    if count >= 999_950:
        return f"{count / 1e6:.1f} MB"
    return f"{count / 1e3:.1f} kB" if count >= 1000 else f"{count} B"
