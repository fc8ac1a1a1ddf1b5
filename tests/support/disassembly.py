"""Reads a microkernel's machine code."""

import re

from edgeinfer.profiles import host_architecture
from tests.support.compiled import check_call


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
    x86 = r"%[xyz]mm\d+,\S*\(|\(%r[sb]p\),%[yz]mm"
    return [text for text in loop if re.search(f"{arm}|{x86}", text)]


def assert_tiles_do_not_spill(built, profile, template, depth_step, tallest=None):
    """The object holds `template<pixels, vectors>` for every tile, each with an unrolled loop."""
    seen = set()
    for function in disassemble(profile, built).split("\n\n"):
        if not (shape := re.search(rf"{template}<(\d+), (\d+)[,>].*:\n", function)):
            continue
        pixels, vectors = map(int, shape.groups())
        if tallest and pixels > tallest:
            continue
        for loop in innermost_loops(function):
            multiplies = sum(text.startswith(("fmla", "vfmadd")) for text in loop)
            assert not (multiplies and spills(loop)), (pixels, vectors)
            if multiplies == depth_step * pixels * vectors:
                seen.add((pixels, vectors))
    assert seen >= {
        (p + 1, v + 1)
        for p in range(tallest or profile.tile_pixels)
        for v in range(profile.tile_vectors)
    }
