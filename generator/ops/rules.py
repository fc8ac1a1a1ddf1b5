"""What the operations' rules for shapes and element types are written with."""

from collections.abc import Iterable

from edgeinfer.generator.graph import FLOAT, DType, MalformedGraph, Node, Shape, format_shape


def expect(condition: bool, what: str) -> None:
    if not condition:
        raise MalformedGraph(f"expected {what}")


def expect_result(node: Node, shape: Shape, dtype: DType | None = None) -> None:
    """One result, by default of the first input's element type."""
    expect_results(node, [(shape, node.input(0).dtype if dtype is None else dtype)])


def expect_results(node: Node, results: list[tuple[Shape, DType]]) -> None:
    if [(tensor.shape, tensor.dtype) for tensor in node.outputs] != results:
        wanted = " and ".join(f"{dtype} {format_shape(shape)}" for shape, dtype in results)
        raise MalformedGraph(f"expected the result {wanted}")


def expect_floats(node: Node) -> None:
    expect(all(tensor.dtype == FLOAT for tensor in node.operands), "float32 inputs")


def expect_axes(node: Node, axes: Iterable[int]) -> None:
    expect(set(axes) <= set(range(len(node.input(0).shape))), "axes that the input has")


def with_lengths(shape: Shape, lengths: dict[int, int]) -> Shape:
    return tuple(lengths.get(axis, length) for axis, length in enumerate(shape))


def broadcast(*shapes: Shape) -> Shape | None:
    """The shape to which all broadcast, if there is one."""
    rank = max(map(len, shapes))
    axes = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    lengths = [set(axis) - {1} for axis in axes]
    if any(len(found) > 1 for found in lengths):
        return None
    return tuple(min(found, default=1) for found in lengths)


def expect_broadcast(*shapes: Shape) -> Shape:
    if (shape := broadcast(*shapes)) is None:
        raise MalformedGraph("expected shapes that broadcast")
    return shape
