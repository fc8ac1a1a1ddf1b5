"""Whole-number arithmetic on sizes and pitches."""

FLOAT_BYTES = 4
CACHE_LINE = 64


def divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def align(value: int, alignment: int) -> int:
    return divide_up(value, alignment) * alignment


def odd_lines(nbytes: int) -> int:
    """A pitch of whole cache lines, and an odd number so that rows fall in every cache set."""
    return (divide_up(nbytes, CACHE_LINE) | 1) * CACHE_LINE
