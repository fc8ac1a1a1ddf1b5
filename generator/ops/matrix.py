"""Matrix multiplications and convolutions whose operands may all depend on data."""

from dataclasses import dataclass
from typing import Literal

from edgeinfer.generator.graph import FLOAT, Node, Operation, Shape
from edgeinfer.generator.ops.activation import Activation
from edgeinfer.generator.ops.rules import (
    expect,
    expect_broadcast,
    expect_floats,
    expect_result,
    expect_results,
)
from edgeinfer.generator.ops.window import Window

Cell = Literal["lstm", "gru", "rnn"]
GATES: dict[Cell, int] = {"lstm": 4, "gru": 3, "rnn": 1}


def _multiplied(a: Shape, b: Shape) -> Shape:
    expect(min(len(a), len(b)) >= 2 and a[-1] == b[-2], "matrices that can be multiplied")
    return (*expect_broadcast(a[:-2], b[:-2]), a[-2], b[-1])


@dataclass(frozen=True)
class MatMul(Operation):
    arity = 2, 2

    def check(self, node: Node) -> None:
        expect_floats(node)
        expect_result(node, _multiplied(node.input(0).shape, node.input(1).shape))


@dataclass(frozen=True)
class Determinant(Operation):
    def check(self, node: Node) -> None:
        expect_floats(node)
        shape = node.input(0).shape
        expect(len(shape) >= 2 and shape[-1] == shape[-2], "square matrices")
        expect_result(node, shape[:-2])


@dataclass(frozen=True)
class ScaledAttention(Operation):
    """softmax(queries @ keys * scale + mask) @ values, of queries, keys, values and any mask.

    A second result is the softmax.
    """

    scale: float
    # Whether a row that is masked whole gives zeros.
    nan_is_zero: bool

    arity = 3, 4

    def check(self, node: Node) -> None:
        expect_floats(node)
        queries, keys, values, *mask = (tensor.shape for tensor in node.operands)
        scores = expect_broadcast(_multiplied(queries, keys), *mask)
        result = _multiplied(scores, values)
        shapes = result, (*result[:-1], scores[-1])
        expect_results(node, [(shape, FLOAT) for shape in shapes[: len(node.outputs)]])


@dataclass(frozen=True)
class ConvNd(Operation):
    """Weights are (output, input, ...), for a transposed convolution too."""

    window: Window
    groups: int
    transposed: bool

    arity = 2, 2

    def check(self, node: Node) -> None:
        expect_floats(node)
        x, weights = (tensor.shape for tensor in node.operands)
        expect(weights[2:] == self.window.kernel, "weights of the window's size")
        expect(x[1:2] == (weights[1] * self.groups,), "weights for the input's channels")
        expect_result(node, self.window.result_shape(node, weights[0]))


@dataclass(frozen=True)
class Recurrent(Operation):
    """The steps of a recurrent layer.

    The inputs are the projected input (steps, batch, directions * gates * hidden), the weights
    (directions, hidden, gates * hidden), and then any of the bias, the sequences' lengths, the
    initial hidden and cell states, and the peepholes.
    """

    cell: Cell
    reverse: bool
    # 0 for none.
    clip: float
    couples_forget: bool
    linear_before_reset: bool
    # Three for each direction.
    activations: tuple[Activation, ...]
    # Which results the node has: 0 is the sequence, 1 the last hidden state, 2 the last cell state.
    written: tuple[int, ...]
    # Whether the hidden state is rounded to 256 steps over its own range before each product.
    quantises_state: bool = False

    arity = 2, 7

    def check(self, node: Node) -> None:
        projected, weights = node.input(0).shape, node.input(1).shape
        expect(len(projected) == len(weights) == 3, "an input and weights with three axes")
        (steps, batch, columns), (directions, hidden, width) = projected, weights
        expect(width == GATES[self.cell] * hidden, "weights for each gate")
        expect(columns == directions * width, "an input for each gate")
        shapes = [(steps, batch, directions, hidden), *[(directions, batch, hidden)] * 2]
        expect_results(node, [(shapes[index], FLOAT) for index in self.written])
