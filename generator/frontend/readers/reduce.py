"""The Reduce operators and the global pools."""

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.operands import flag, float_input, integers, reshape
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.ops import Reduction

_KINDS: dict[str, Reduction] = {
    "ReduceSum": "sum",
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceProd": "product",
    "ReduceSumSquare": "sum_square",
    "ReduceL1": "l1",
    "ReduceL2": "l2",
}
_FLOAT_KINDS: dict[str, Reduction] = {"ReduceLogSum": "log_sum", "ReduceLogSumExp": "log_sum_exp"}


@reads(*_KINDS, limits="Constant axes.")
def read_reduce(source: Source) -> Tensor:
    x, kind = source.input(0), _KINDS[source.op_type]
    if x.dtype.kind == "b" and kind not in ("max", "min"):
        raise Refusal(f"expected numbers, got {x.dtype}")
    if x.dtype.kind == "b" and kind == "min":
        kind = "product"  # The same on bytes of 0 and 1, and 1 for none.
    return _reduce(source, x, kind)


@reads(*_FLOAT_KINDS, limits="Float32; constant axes.")
def read_log_reduce(source: Source) -> Tensor:
    return _reduce(source, float_input(source, 0), _FLOAT_KINDS[source.op_type])


@reads("GlobalAveragePool", "GlobalMaxPool", limits="Float32.")
def read_global_pool(source: Source) -> Tensor:
    return _global(source, "mean" if source.op_type == "GlobalAveragePool" else "max")


@reads("GlobalLpPool", limits="Float32.")
def read_global_lp_pool(source: Source) -> Tensor:
    if (power := source.attribute("p", 2)) not in (1, 2):
        x = float_input(source, 0, 3)
        return source.read_as("LpPool", [x], kernel_shape=x.shape[2:], p=power)
    return _global(source, norm_kind(source))


def norm_kind(source: Source) -> Reduction:
    power = source.attribute("p", 2)
    if power not in (1, 2):
        raise Refusal(f"expected p to be 1 or 2, got {power}")
    return "l1" if power == 1 else "l2"


def emit_reduce(source: Source, x: Tensor, kind: Reduction, axes: tuple[int, ...]) -> Tensor:
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return source.emit(ops.Reduce(kind=kind, axes=tuple(sorted(axes))), [x], shape)


def _global(source: Source, kind: Reduction) -> Tensor:
    x = float_input(source, 0, 3)
    return emit_reduce(source, x, kind, tuple(range(2, len(x.shape))))


def _reduce(source: Source, x: Tensor, kind: Reduction) -> Tensor:
    if source.opset >= (13 if source.op_type == "ReduceSum" else 18):
        listed = integers(source, 1, "axes") if source.optional(1) else ()
        none_means_none = flag(source, "noop_with_empty_axes")
    else:
        listed, none_means_none = source.attribute("axes", ()), False
        if source.optional(1):
            raise Refusal(f"expected axes as an attribute in opset {source.opset}, got an input")
    rank = len(x.shape)
    axes = tuple({source.axis(axis, rank) for axis in listed})
    if not axes and not none_means_none:
        axes = tuple(range(rank))
    y = emit_reduce(source, x, kind, axes)
    if flag(source, "keepdims", True):
        return y
    return reshape(source, y, tuple(n for axis, n in enumerate(x.shape) if axis not in axes))
