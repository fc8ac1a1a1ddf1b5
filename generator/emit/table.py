"""The layer table, as graph.txt and `inspect` show it."""

from edgeinfer.core.figures import size_text
from edgeinfer.generator.emit.calls import shapes
from edgeinfer.generator.emit.text import shown
from edgeinfer.generator.emit.usage import weight_bytes
from edgeinfer.generator.emit.weights import file_bytes
from edgeinfer.generator.graph import format_shape
from edgeinfer.generator.program import Program
from edgeinfer.generator.symbolic import greatest, varies

# Each column's title, and how it is aligned.
_COLUMNS = {
    "#": ">",
    "name": "<",
    "operator": "<",
    "input": "<",
    "output": "<",
    "stride": "<",
    "kernel": "<",
    "weights": ">",
    "MFLOP": ">",
    "DRAM": ">",
}


def layer_table(program: Program) -> str:
    rows = [list(_COLUMNS)] + [
        [
            str(number),
            shown(call.name),
            shown(call.operator),
            shown(shapes(call.reads)) or "-",
            shown(shapes(call.writes)),
            "x".join(map(str, call.strides)) or "-",
            shown(call.kernel) + f", if {call.taken}" * varies(call.taken),
            size_text(weight_bytes(call)),
            f"{greatest(call.flops) / 1e6:.2f}",
            size_text(call.dram_bytes),
        ]
        for number, call in enumerate(program.calls)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(_COLUMNS.values(), widths, strict=True)]
    lines = [f"target  {program.profile.name}"]
    for role, tensors in (("input ", program.inputs), ("output", program.outputs)):
        lines += [
            f"{role}  {shown(t.name)}: {t.dtype.name} {format_shape(t.shape)}" for t in tensors
        ]
    for state in program.state:
        read, written = state.input, shown(state.output.name)
        shape = format_shape(read.shape)
        lines.append(f"state   {shown(read.name)}: {read.dtype.name} {shape}, from {written}")
    lines += [f"size    {s.name}: from {s.least} to {s.most}" for s in program.sizes.symbols]
    lines += [f"        {shown(each.text)}" for each in program.sizes.requirements]
    lines += ["", *("  ".join(map(format, row, specs)) for row in rows), ""]
    # Of two branches, the dearer.
    flops = greatest(sum(greatest(call.flops) * call.taken for call in program.calls))
    traffic = greatest(sum(call.dram_bytes * call.taken for call in program.calls))
    arena, scratch = size_text(program.arena_bytes), size_text(program.scratch_bytes)
    lines += [
        f"layers   {len(program.calls)}, {flops / 1e9:.3f} GFLOP",
        f"weights  {size_text(file_bytes(program))}",
        f"arena    {arena}, and {scratch} per thread",
        *([f"state    {size_text(program.state_bytes)}"] if program.state else []),
        f"DRAM     {size_text(traffic)} per inference (modelled, not measured)",
    ]
    return "\n".join(lines) + "\n"
