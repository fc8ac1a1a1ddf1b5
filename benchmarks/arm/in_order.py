"""Cycles on the Cortex-A53 and A55, which issue two instructions a cycle, in order.

LLVM's models of these cores lack their rules for issuing loads beside multiplies. The rules here
are those of ncnn's docs/developer-guide/arm-a53-a55-dual-issue.md.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

_ACCUMULATES = re.compile(r"fml[as]|[su]?ml[as]|[su]dot|[su]adalp")
_IS_WIDE = re.compile(r"\.(16b|8h|4s|2d)")

# The units that may issue together. "q" and "d" are vector arithmetic on 128 and on 64 bits.
_A53_PAIRS = {
    *(("integer", unit) for unit in ("integer", "memory", "vload", "vstore", "insert", "q", "d")),
    *(("memory", unit) for unit in ("q", "d", "insert")),
    *(("insert", unit) for unit in ("vload", "d")),
    ("d", "d"),
}
_A55_PAIRS = {
    *_A53_PAIRS,
    *((access, unit) for access in ("vload", "vstore") for unit in ("q", "d")),
    ("insert", "q"),
}
PAIRS = {"A53": _A53_PAIRS, "A55": _A55_PAIRS}


class _Instruction(NamedTuple):
    unit: str
    # Cycles in that unit.
    beats: int
    latency: int
    reads: Sequence[str]
    writes: Sequence[str] = ()
    accumulates_in: Sequence[str] = ()


def cycles(core: str, lines: Sequence[str]) -> int:
    cycle, partner = 0, ""
    ready: dict[str, int] = {}
    # These are forwarded from one accumulating instruction to the next.
    integer_sums: set[str] = set()
    for line in lines:
        unit, beats, latency, reads, writes, sums = _decode(line)
        awaited = [*reads, *(register for register in sums if register not in integer_sums)]
        start = max((ready.get(register, 0) for register in awaited), default=0)
        may_pair = (partner, unit) in PAIRS[core] or (unit, partner) in PAIRS[core]
        if may_pair and beats == 1 and start <= cycle:
            partner = ""
        else:
            cycle = max(cycle + 1, start) + beats - 1
            partner = unit if beats == 1 or (unit == "vload" and core == "A53") else ""
        for register in writes:
            ready[register] = cycle + latency
            (integer_sums.add if line[0] in "su" else integer_sums.discard)(register)
    return cycle


@cache
def _decode(line: str) -> _Instruction:
    name, _, operands = line.partition(" ")
    data, bracket, address = operands.partition("[x" if "[x" in operands else "[sp")
    named, base = _registers(data), _registers(bracket + address)
    is_vector = any(register[0] == "v" for register in named)
    if name.startswith(("ld", "st", "prf")):
        is_wide = bool(re.search(r"\bq\d", data) or _IS_WIDE.search(data))
        is_wide &= not re.fullmatch(r"ld\dr", name)
        beats = max(1, len(named) * (1 + is_wide) if is_vector or "x" in data else 1)  # Of 64 bits.
        if name.startswith("st"):
            return _Instruction(
                "vstore" if is_vector else "memory", (beats + 1) // 2, 0, named + base
            )
        return _Instruction("vload" if is_vector else "memory", beats, 2, base, named)
    if not is_vector:
        written = 0 if re.match(r"cmp|cmn|tst|ccm|b$|b\.|br|bl|cb|tb|ret", name) else 1
        return _Instruction("integer", 1, 1, named[written:], named[:written])
    if name == "mov" and re.match(r"v\d+\.d\[1\], x", operands):
        return _Instruction("insert", 1, 2, named[1:], named[:1])
    unit = "q" if _IS_WIDE.search(operands) else "d"
    latency = 4 if re.match(r"f|[su]?m[lu]|[su]dot|[su]adalp|sq|[su]cvt", name) else 2
    sums = named[:1] if _ACCUMULATES.match(name) else []
    return _Instruction(unit, 1, latency, named[1:], named[:1], sums)


def _registers(text: str) -> list[str]:
    found = re.findall(r"\b([xwvqdshb])(\d+)\b", text)
    return [("x" if kind in "xw" else "v") + number for kind, number in found]
