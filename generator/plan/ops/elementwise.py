"""Lowers one elementwise node, or a fused group of them, to one pass over memory."""

from dataclasses import dataclass
from itertools import count

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BOOL, BYTES, FLOAT, HALF, DType, Node, Tensor, is_a
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.copy import Axes, loops_over
from edgeinfer.generator.plan.ops.formulas import expression
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.program import Code, Parameters, element_type
from edgeinfer.generator.symbolic import at_most, greatest
from edgeinfer.generator.view import Order, Space, View


@dataclass(frozen=True, kw_only=True)
class Elementwise(Parameters):
    header = "ei/ops/elementwise.h"

    inputs: tuple[View, ...]
    output: View
    input_count: int
    axes: Axes
    learned: View | None = None


class ScalarElementwise(Elementwise):
    pass


class HalfElementwise(Elementwise):
    header = "ei/ops/elementwise_halves.h"


# What each one's formula is given.
_PLACES = {Elementwise: "Lanes", ScalarElementwise: "Element", HalfElementwise: "HalfLanes"}


@lowers(ops.Elementwise, ops.FusedElementwise)
def lower_elementwise(builder: Builder, node: Node) -> None:
    steps = _steps(node)
    result, inputs = node.output, list(dict.fromkeys(node.operands))
    order = _order(builder, result, inputs)
    sources = [_source(builder, node, tensor, order) for tensor in inputs]
    target = builder.output(result, order)
    loops = loops_over([target, *(view.broadcast(result.shape) for view in sources)])
    vectorised = steps[-1].op.is_vectorised(steps[-1])
    learned = [number for step in steps for number in _learned_numbers(step)]
    kind = Elementwise if vectorised else ScalarElementwise
    if _is_exact_in_halves(node) and set(loops[-1].strides) == {1}:
        kind = HalfElementwise
    op = kind(
        inputs=tuple(sources),
        output=target,
        input_count=len(sources),
        axes=Axes.of(loops),
        learned=builder.learned(f"{node.name}:learned", *learned).view if learned else None,
    )
    layout = (target.dtype, target.shape, target.strides)
    alike = (view for view in sources if (view.dtype, view.shape, view.strides) == layout)
    reusable = next((view for view in alike if view.buffer.space is Space.ARENA), None)
    builder.call(
        node,
        op,
        "elementwise" if vectorised else "scalar elementwise",
        list(zip(inputs, sources, strict=True)),
        [(result, target)],
        extra=(_formula(steps, inputs, result.dtype, loops[-1].strides, kind),),
        in_place=None if reusable is None else (reusable, target),
        flops=result.size * len(steps),
    )


def _is_exact_in_halves(node: Node) -> bool:
    """One such operation gives the same half whether or not it goes by way of fp32."""
    is_arithmetic = node.op in (ops.Function.ADD, ops.Function.SUB, ops.Function.MUL)
    return is_arithmetic and all(each.dtype == HALF for each in (*node.operands, node.output))


def _steps(node: Node) -> list[Node[ops.Elementwise]]:
    if is_a(node, ops.FusedElementwise):
        return node.op.expanded(node)
    assert is_a(node, ops.Elementwise)
    return [node]


def _learned_numbers(step: Node) -> tuple[float, ...]:
    return step.op.parameters if is_a(step, ops.Activation) and step.op.is_learned else ()


def _order(builder: Builder, result: Tensor, inputs: list[Tensor]) -> Order:
    """The layout of the largest input, so that it is read as it lies."""

    def distinct_elements(view: View) -> int:
        repeats = [n for n, stride in zip(view.shape, view.strides, strict=True) if stride == 0]
        return 1 if repeats and max(at_most(repeats)) > 1 else greatest(view.size)

    views = [builder.view(tensor) for tensor in inputs if tensor.value is None]
    largest = max(views, key=distinct_elements, default=None)
    rank = len(result.shape)
    if largest is None or distinct_elements(largest) == 1:
        return tuple(range(rank))
    added = rank - len(largest.shape)
    return (*range(added), *(axis + added for axis in largest.order))


def _source(builder: Builder, node: Node, tensor: Tensor, order: Order) -> View:
    """Constants are stored in the order in which they are read."""
    missing = len(order) - len(tensor.shape)
    own = tuple(axis - missing for axis in order if axis >= missing)
    long = [axis for axis in own if tensor.shape[axis] != 1]
    if tensor.value is not None and long != sorted(long):
        return builder.dense(node, tensor, own)
    return builder.view(tensor)


def _scalar_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else element_type(dtype)


def _load(index: int, dtype: DType, stride: int, vectorised: bool) -> str:
    if not vectorised:
        if dtype == BOOL:
            return f"at.read<std::uint8_t>({index}) != 0"
        return f"at.read<{_scalar_type(dtype)}>({index})"
    if dtype == BOOL:
        return f"at.mask({index})"
    if dtype == FLOAT and stride in (0, 1):
        return f"at.{'contiguous' if stride else 'repeated'}({index})"
    if dtype == HALF:
        return f"at.{'contiguous' if stride == 1 else 'gathered'}_halves({index})"
    if dtype in BYTES and stride == 1:
        return f"at.contiguous_bytes<{_scalar_type(dtype)}>({index})"
    return f"at.gathered<{_scalar_type(dtype)}>({index})"


def _formula(
    steps: list[Node[ops.Elementwise]],
    inputs: list[Tensor],
    stored_as: DType,
    strides: tuple[int, ...],
    kind: type[Elementwise],
) -> Code:
    """A lambda for elementwise.h. `strides` are along a row: the output's, then each input's."""
    names: dict[Tensor, str] = {}
    lines = []
    vectorised = kind is not ScalarElementwise
    floats = "HalfVec" if kind is HalfElementwise else "Vec"

    def declare(tensor: Tensor, name: str, expression: str) -> None:
        vector_type = "IntVec" if tensor.dtype == BOOL else floats
        declared = vector_type if vectorised else _scalar_type(tensor.dtype)
        names[tensor] = name
        lines.append(f"const {declared} {name} = {expression};")

    for index, tensor in enumerate(inputs):
        declare(tensor, f"x{index}", _load(index, tensor.dtype, strides[index + 1], vectorised))
    learned = (f"at.learned[{index}]" for index in count())
    for index, step in enumerate(steps):
        text = expression(step)
        arguments = [names[tensor] for tensor in step.operands]
        arguments += [next(learned) for _ in _learned_numbers(step)]
        declare(
            step.output, f"y{index}", text.format(*arguments, T=_scalar_type(step.output.dtype))
        )
    result = steps[-1].output
    store = "put" if result.dtype != BOOL and strides[0] == 1 else "scatter"
    store += "_bytes" if stored_as in BYTES else "_halves" if stored_as == HALF else ""
    lines.append(f"at.{store if vectorised else 'write'}({names[result]});")
    body = "".join(f"  {line}\n" for line in lines)
    return Code(f"[](const {_PLACES[kind]}& at) {{\n{body}}}")
