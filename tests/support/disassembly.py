"""Reads a microkernel's machine code."""

import re

from edgeinfer.profiles import host_architecture
from tests.support.compiled import check_call

_MULTIPLIES = ("fmla", "vfmadd", "vpdp", "{vex} vpdp", "vpmaddwd", "sdot", "smull", "smlal")


def disassemble(profile, built):
    native = profile.architecture == host_architecture()
    objdump = "objdump" if native else f"{profile.architecture}-linux-gnu-objdump"
    return check_call([objdump, "-dC", "--no-show-raw-insn", built])


def innermost_loops(listing):
    """Each stretch from a backward branch's target to that branch, with no branch between."""
    lines = re.findall(r"^\s*([0-9a-f]+):\t(.*)$", listing, re.MULTILINE)
    addresses = [address for address, _ in lines]
    branch = re.compile(r"^(?:j\w+|b\.\w+|b|cbn?z|tbn?z)\s.*?([0-9a-f]+) <")
    for end, (_, text) in enumerate(lines):
        if (jump := branch.match(text)) and jump[1] in addresses[:end]:
            body = [text for _, text in lines[addresses.index(jump[1]) : end]]
            if not any(map(branch.match, body)):
                yield body


def spills(loop):
    """The loop only reads its operands, so any vector that it stores or stacks is a spill."""
    arm = r"^(str|stp|stur|st1)\s+\{?[qv]|^ld\w+\s+[qv].*\[sp"
    # A loop that advances %rbp uses it as a pointer like any other.
    stack = "rsp" if any(text.endswith(",%rbp") for text in loop) else "r[sb]p"
    x86 = rf"%[xyz]mm\d+,\S*\(|\(%{stack}\),%[yz]mm"
    return [text for text in loop if re.search(f"{arm}|{x86}", text)]


def assert_tiles_do_not_spill(built, profile, microkernel, tallest=None):
    """The object has a loop for every tile, unrolled over at least that tile's sums."""
    seen = set()
    for function in disassemble(profile, built).split("\n\n"):
        if not (shape := re.search(r"multiply_tiles<.*, (\d+), (\d+), \w+>\(.*:\n", function)):
            continue
        rows, vectors = map(int, shape.groups())
        if tallest and rows > tallest:
            continue
        for loop in innermost_loops(function):
            multiplies = sum(text.startswith(_MULTIPLIES) for text in loop)
            assert not (multiplies and spills(loop)), shape[0]
            if multiplies >= rows * vectors:
                seen.add((rows, vectors))
    assert seen >= {
        (rows, vectors)
        for vectors in range(1, microkernel.tile_vectors + 1)
        for rows in range(1, (tallest or microkernel.rows_for(vectors)) + 1)
    }
