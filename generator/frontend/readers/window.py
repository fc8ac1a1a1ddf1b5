"""The sliding-window attributes of convolutions and pools."""

from dataclasses import dataclass

from edgeinfer.generator.frontend.readers.operands import choice, float_input
from edgeinfer.generator.frontend.readers.source import Refusal, Source
from edgeinfer.generator.graph import Shape, Tensor, format_shape
from edgeinfer.generator.ops import SPATIAL_AXES, Window
from edgeinfer.generator.symbolic import described, is_positive, larger, least

# The kernels count a window's positions in 32 bits.
_LARGEST_VALUE = 1 << 24
# What it does is their definition, whatever ONNX says of the operators that they are made of.
_ONNX_RUNTIMES_OWN = ("QLinearAveragePool", "FusedConv")


@dataclass(frozen=True)
class Sweep:
    """A window and where it goes."""

    window: Window
    pads_after: Shape
    sizes: Shape


def spatial_sizes(x: Tensor) -> Shape:
    if not 1 <= len(x.shape) - 2 <= SPATIAL_AXES:
        raise Refusal(
            f"expected {x.name!r} to have batch, channels and 1 to {SPATIAL_AXES} spatial axes, "
            f"got shape {format_shape(x.shape)}"
        )
    if 0 in x.shape[1:]:
        raise Refusal(f"expected channels and pixels, got shape {format_shape(x.shape)}")
    return x.shape[2:]


def per_axis(source: Source, name: str, count: int, least: int) -> Shape:
    """An attribute with `count` entries, each `least` by default."""
    values = source.attribute(name, ()) or (least,) * count
    if not isinstance(values, tuple) or len(values) != count:
        raise Refusal(f"expected {count} values in {name}, got {values}")
    if not all(isinstance(value, int) and least <= value <= _LARGEST_VALUE for value in values):
        raise Refusal(f"expected {name} from {least} to {_LARGEST_VALUE}, got {list(values)}")
    return values


def read_padding(source: Source, rank: int) -> tuple[str, Shape]:
    auto_pad = choice(source, "auto_pad", ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""))
    auto_pad = auto_pad or "NOTSET"
    pads = per_axis(source, "pads", 2 * rank, 0)
    if auto_pad != "NOTSET" and any(pads):
        raise Refusal(f"expected either auto_pad or pads, got {auto_pad} and {list(pads)}")
    return auto_pad, pads


def dispute_same_padding(source: Source, cause: str) -> None:
    if source.origin.op_type in _ONNX_RUNTIMES_OWN:
        raise Refusal(f"expected explicit pads: ONNX Runtime misreads SAME padding with {cause}")
    source.warn(
        f"ONNX and ONNX Runtime can disagree on SAME padding with {cause}. The bundle follows the "
        "ONNX specification; explicit pads would suit both."
    )


def read_filters(source: Source, x: Tensor) -> tuple[Tensor, int]:
    """A convolution's weights, and its number of groups."""
    w = float_input(source, 1)
    if len(w.shape) != len(x.shape) or w.size == 0 or w.varies:
        raise Refusal(
            f"expected weights with {len(x.shape)} axes, none of them empty, "
            f"got {w.name!r} of shape {format_shape(w.shape)}"
        )
    kernel = source.attribute("kernel_shape", ()) or w.shape[2:]
    if kernel != w.shape[2:]:
        raise Refusal(f"expected kernel_shape {list(w.shape[2:])}, as the weights, got {kernel}")
    groups = source.attribute("group", 1)
    if groups < 1 or w.shape[0] % groups:
        raise Refusal(f"expected a group that divides {w.shape[0]} channels, got {groups}")
    return w, groups


def read_sweep(source: Source, sizes: Shape, kernel: Shape, ceil_mode: bool = False) -> Sweep:
    rank = len(sizes)
    strides = per_axis(source, "strides", rank, 1)
    dilations = per_axis(source, "dilations", rank, 1)
    auto_pad, pads = read_padding(source, rank)
    before, after, counts = list(pads[:rank]), list(pads[rank:]), []
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        span = (kernel[axis] - 1) * dilations[axis] + 1
        if auto_pad.startswith("SAME"):
            total = (size - 1) // stride * stride + span - size
            if dilations[axis] > 1:
                dispute_same_padding(source, "dilation")
            elif least(total) < -1 or (least(total) < 0 and source.op_type == "MaxPool"):
                # ONNX Runtime crops by half of it, or for MaxPool gives up.
                dispute_same_padding(source, "a kernel smaller than its stride")
            total = larger(total, 0)
            before[axis] = (total + (auto_pad == "SAME_LOWER")) // 2
            after[axis] = total - before[axis]
        padded = before[axis] + size + after[axis]
        count = (padded - span + (stride - 1 if ceil_mode else 0)) // stride + 1
        if ceil_mode:
            # No window starts in the padding.
            count -= is_positive((count - 1) * stride - before[axis] - size + 1)
        if least(count) < (least(size) > 0):
            raise Refusal(
                f"expected axis {axis + 2} to be at least as long as the window, {span}, "
                f"got {described(padded)} with padding"
            )
        counts.append(count)
    return Sweep(Window(kernel, strides, dilations, tuple(before)), tuple(after), tuple(counts))
