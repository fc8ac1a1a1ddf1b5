"""Stores a language model's embedding table once, where its last layer has the same weights."""

from dataclasses import dataclass, replace

from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.microkernels import microkernels
from edgeinfer.generator.plan.conv.parameters import PackedWeights
from edgeinfer.generator.plan.ops.gather import Gather
from edgeinfer.generator.program import parts_of


@dataclass(frozen=True, kw_only=True)
class GatherFromPanels(Gather):
    panel_rows: int


def share_tied_tables(builder: Builder) -> None:
    """Lets each Gather of rows read a dense layer's panels. Its own copy then goes unused."""
    sources = builder.weights.sources()
    table = microkernels(builder.profile)
    # These hold the model's own bits, one to a lane.
    plain = [f"&{each.variable}" for each in (table.fp32, table.int8_staged)]
    packed = {
        sources[part.values.buffer]: part
        for call in builder.calls
        for part in parts_of(call.op)
        if isinstance(part, PackedWeights) and part.microkernel.text in plain
    }
    for call in builder.calls:
        gather = call.op
        if not isinstance(gather, Gather) or not _takes_whole_rows(gather, call.reads[0][0]):
            continue
        if dense := packed.get(sources.get(gather.input.buffer)):
            rows = dense.panel_vectors * builder.profile.lanes
            panels = replace(dense.values, dtype=gather.input.dtype)
            call.op = GatherFromPanels(**vars(replace(gather, input=panels)), panel_rows=rows)
            del call.reads[0]
            call.kernel = "gather from a dense layer's weights"


def _takes_whole_rows(gather: Gather, table: Tensor) -> bool:
    by_rows = (gather.length, gather.width) == table.shape and gather.step == gather.width
    return table.value is not None and by_rows
