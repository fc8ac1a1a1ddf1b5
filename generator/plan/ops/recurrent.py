"""The steps of an LSTM, GRU or RNN."""

from edgeinfer.generator.attributes import Activation
from edgeinfer.generator.graph import Node
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Argument, Code, Op

# The kernel's names for the graph node's inputs and for the ONNX node's outputs.
_INPUTS = ("projected", "weights", "bias", "lengths", "initial_hidden", "initial_cell", "peepholes")


def _activation_op(activation: Activation) -> Op:
    kind = Code(f"ActivationKind::{activation.kind}")
    fields: dict[str, Argument] = {"kind": kind, "alpha": activation.alpha, "beta": activation.beta}
    return Op("Activation", "ei/ops/activation.h", fields)


@lowers("Recurrent")
def lower_recurrent(builder: Builder, node: Node) -> None:
    given = {name: tensor for name, tensor in zip(_INPUTS, node.inputs, strict=True) if tensor}
    reads = [(tensor, builder.dense(node, tensor)) for tensor in given.values()]
    writes = [(tensor, builder.output(tensor, dense=True)) for tensor in node.outputs]
    names = [*given, *node.attributes["written"]]
    fields: dict[str, Argument] = {
        **node.attributes["settings"],
        **{name: view for name, (_, view) in zip(names, reads + writes, strict=True)},
        "activations": tuple(map(_activation_op, node.attributes["activations"])),
    }
    _, hidden, width = given["weights"].shape
    builder.call(
        node,
        Op("Recurrent", "ei/ops/recurrent.h", fields),
        "recurrent steps",
        reads,
        writes,
        scratch_bytes=4 * (width + 3 * hidden),
        flops=2 * given["projected"].size * hidden,
    )
