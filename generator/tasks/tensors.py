"""A model's inputs and outputs, with what their integers stand for."""

from collections.abc import Mapping
from dataclasses import dataclass

from edgeinfer.core.manifest import TensorInfo
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, Links, Tensor, format_shape, is_a
from edgeinfer.generator.ops.quantisation import Encoding, encoding_of

# These only move a tensor's values, or some of them.
_MOVES = (ops.Reshape, ops.Transpose, ops.Slice, ops.Pad)


@dataclass(frozen=True)
class Port:
    info: TensorInfo
    # None unless the tensor is quantised.
    encoding: Encoding | None = None

    def __str__(self) -> str:
        return f"{self.info.name!r} ({self.info.dtype} {format_shape(self.info.shape)})"


def ports(graph: Graph, stated: Mapping[str, Encoding]) -> tuple[list[Port], list[Port]]:
    """The inputs and the outputs of a graph that no pass has rewritten yet."""
    links = Links(graph)

    def read_as(tensor: Tensor) -> Encoding | None:
        while readers := links.readers[tensor]:
            if not is_a(readers[0], *_MOVES):
                return encoding_of(readers[0], ops.Dequantize)
            tensor = readers[0].output
        return None

    def written_as(tensor: Tensor) -> Encoding | None:
        while is_a(writer := links.writer.get(tensor), *_MOVES):
            tensor = writer.input(0)
        return encoding_of(writer, ops.Quantize)

    return (
        [Port(tensor.info, stated.get(tensor.name) or read_as(tensor)) for tensor in graph.inputs],
        [
            Port(tensor.info, stated.get(tensor.name) or written_as(tensor))
            for tensor in graph.outputs
        ],
    )
