"""The steps of an LSTM, GRU or RNN."""

from dataclasses import dataclass

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node
from edgeinfer.generator.ops import Activation
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Code, Parameters
from edgeinfer.generator.view import View

# The kernel's names for the graph node's inputs and for its outputs.
_INPUTS = ("projected", "weights", "bias", "lengths", "initial_hidden", "initial_cell", "peepholes")
_OUTPUTS = ("sequence", "final_hidden", "final_cell")


@dataclass(frozen=True, kw_only=True)
class Recurrent(Parameters):
    header = "ei/ops/recurrent.h"
    uses_scratch = True

    cell: Code
    steps: int
    batch: int
    directions: int
    hidden: int
    reverse: bool = False
    projected: View
    weights: View
    bias: View | None = None
    lengths: View | None = None
    initial_hidden: View | None = None
    initial_cell: View | None = None
    peepholes: View | None = None
    sequence: View | None = None
    final_hidden: View | None = None
    final_cell: View | None = None
    activations: tuple[Activation, ...]
    clip: float = 0.0
    couples_forget: bool = False
    linear_before_reset: bool = False
    quantises_state: bool = False


@lowers(ops.Recurrent)
def lower_recurrent(builder: Builder, node: Node[ops.Recurrent]) -> None:
    given = {name: tensor for name, tensor in zip(_INPUTS, node.inputs, strict=True) if tensor}
    reads = [(tensor, builder.dense(node, tensor)) for tensor in given.values()]
    writes = [(tensor, builder.output(tensor, dense=True)) for tensor in node.outputs]
    names = [*given, *(_OUTPUTS[index] for index in node.op.written)]
    steps, batch, _ = given["projected"].shape
    directions, hidden, width = given["weights"].shape
    op = Recurrent(
        cell=Code(f"Cell::{node.op.cell}"),
        steps=steps,
        batch=batch,
        directions=directions,
        hidden=hidden,
        reverse=node.op.reverse,
        clip=node.op.clip,
        couples_forget=node.op.couples_forget,
        linear_before_reset=node.op.linear_before_reset,
        quantises_state=node.op.quantises_state,
        **{name: view for name, (_, view) in zip(names, reads + writes, strict=True)},
        activations=node.op.activations,
    )
    builder.call(
        node,
        op,
        "recurrent steps",
        reads,
        writes,
        scratch_bytes=4 * (width + 3 * hidden),
        flops=2 * given["projected"].size * hidden,
    )
