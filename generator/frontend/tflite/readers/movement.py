"""Operators that move elements. As in LiteRT, those of a quantised tensor keep their bits."""

import numpy as np

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.litert import enum_name
from edgeinfer.generator.frontend.tflite.step import Step, reads
from edgeinfer.generator.graph import INT64, Tensor, format_shape


@reads("RESHAPE", limits="Constant shape.")
def read_reshape(step: Step) -> Tensor:
    if step.has(1) and len(step.shape(1)) == 1:
        shape = step.integers(1, "shape")
    else:
        listed = step.options("Reshape").newShape
        shape = [] if listed is None else list(map(int, listed))
        # Old converters spell a scalar this way.
        shape = [] if shape == [0] else shape
    return step.reshape(step.stored(0), shape)


@reads("SQUEEZE")
def read_squeeze(step: Step) -> Tensor:
    axes = step.options("Squeeze").squeezeDims
    return step.onnx("Squeeze", step.stored(0), None if axes is None else axes.astype(INT64))


@reads("EXPAND_DIMS", limits="Constant axis.")
def read_expand_dims(step: Step) -> Tensor:
    return step.onnx("Unsqueeze", step.stored(0), step.integers(1, "axis"))


@reads("TRANSPOSE", limits="Constant permutation.")
def read_transpose(step: Step) -> Tensor:
    rank = len(step.shape(0))
    perm = [step.axis(axis, rank) for axis in step.integers(1, "permutation")]
    return step.transpose(step.stored(0), perm)


@reads("CONCATENATION")
def read_concatenation(step: Step) -> Tensor:
    options = step.options("Concatenation")
    if options.fusedActivationFunction:
        raise Refusal("a fused activation is not supported")
    step.follow(*step.positions)
    axis = step.axis(options.axis, len(step.shape(0)))
    # Only the older uint8 files have parts with encodings of their own.
    parts = [
        step.stored(index)
        if step.declared(index).is_encoded_like(step.result)
        else step.rounded(step.real(index), step.result)
        for index in step.positions
    ]
    return step.onnx("Concat", *parts, axis=axis)


@reads("PACK")
def read_pack(step: Step) -> Tensor:
    axis = step.options("Pack").axis
    parts = [step.onnx("Unsqueeze", step.stored(index), [axis]) for index in step.positions]
    return step.onnx("Concat", *parts, axis=axis)


@reads("UNPACK")
def read_unpack(step: Step) -> list[Tensor]:
    axis, count = step.options("Unpack").axis, len(step.operator.outputs)
    parts = step.onnx_many("Split", count, step.stored(0), [1] * count, axis=axis)
    return [step.onnx("Squeeze", part, [axis]) for part in parts]


@reads("SPLIT", "SPLIT_V", limits="Constant axis and sizes.")
def read_split(step: Step) -> list[Tensor]:
    data, count = int(step.type == "SPLIT"), len(step.operator.outputs)
    (listed,) = step.integers(0 if data else 2, "axis")
    step.follow(data)
    x = step.stored(data)
    axis = step.axis(listed, len(x.shape))
    sizes = [x.shape[axis] // count] * count if data else step.integers(1, "sizes")
    sizes = [x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes]
    return step.onnx_many("Split", count, x, sizes, axis=axis)


def _sliced(step: Step, cuts: list[slice]) -> Tensor:
    """The first input, as Python would cut each of its axes."""
    step.follow(0)
    x = step.stored(0)
    kept = [range(size)[cut] for size, cut in zip(x.shape, step.ordered(cuts), strict=True)]
    if not kept:
        return x
    kept = [each or range(0) for each in kept]
    # To ONNX, -1 is the last place and not the one before the first.
    stops = [each.stop if each.stop >= 0 else -(2**62) for each in kept]
    starts, steps = [each.start for each in kept], [each.step for each in kept]
    return step.onnx("Slice", x, starts, stops, range(len(kept)), steps)


@reads("SLICE", limits="Constant start and size.")
def read_slice(step: Step) -> Tensor:
    starts, sizes, shape = step.integers(1, "start"), step.integers(2, "size"), step.shape(0)
    cuts = [
        slice(start, length if size == -1 else start + size)
        for start, size, length in zip(starts, sizes, shape, strict=True)
    ]
    if not all(0 <= cut.start <= cut.stop <= n for cut, n in zip(cuts, shape, strict=True)):
        raise Refusal(f"expected a part of {format_shape(shape)}, got {sizes} from {starts}")
    return _sliced(step, cuts)


@reads("STRIDED_SLICE", limits="Constant starts, ends and strides.")
def read_strided_slice(step: Step) -> Tensor:
    options, shape = step.options("StridedSlice"), step.shape(0)
    listed = (step.integers(i, role) for i, role in enumerate(("starts", "ends", "strides"), 1))
    entries = list(zip(*listed, strict=True))
    added = (options.newAxisMask & ~options.ellipsisMask & (2 ** len(entries) - 1)).bit_count()
    cuts: list[slice] = []
    result: list[int] = []

    def keep(count: int) -> None:
        result.extend(shape[len(cuts) : len(cuts) + count])
        cuts.extend([slice(None)] * count)

    for place, (start, end, stride) in enumerate(entries):
        bit = 1 << place
        if options.ellipsisMask & bit:
            keep(len(shape) - (len(entries) - added - 1))
        elif options.newAxisMask & bit:
            result.append(1)
        elif options.shrinkAxisMask & bit:
            index = 0 if options.beginMask & bit else range(shape[len(cuts)])[start]
            cuts.append(slice(index, index + 1))
        else:
            end += start if options.offset else 0
            cut = slice(
                None if options.beginMask & bit else start,
                None if options.endMask & bit else end,
                stride,
            )
            result.append(len(range(shape[len(cuts)])[cut]))
            cuts.append(cut)
    keep(len(shape) - len(cuts))
    y = _sliced(step, cuts)
    if added or options.shrinkAxisMask:
        return step.reshape(step.leave_images(y), result)
    return y


@reads("REVERSE_V2", limits="Constant axes.")
def read_reverse(step: Step) -> Tensor:
    rank = len(step.shape(0))
    axes = {step.axis(axis, rank) for axis in step.integers(1, "axes")}
    return _sliced(step, [slice(None, None, -1 if axis in axes else 1) for axis in range(rank)])


def zero_of(step: Step) -> Tensor | None:
    """What stands for 0 in the result."""
    return step.encoding(step.result)[1] if step.result.is_quantised else None


@reads("PAD", "PADV2", "MIRROR_PAD", limits="Constant amounts.")
def read_pad(step: Step) -> Tensor:
    step.follow(0)
    shape, listed = step.shape(0), step.integers(1, "paddings")
    if len(listed) != 2 * len(shape) or min(listed, default=0) < 0:
        raise Refusal(f"expected two amounts, not negative, for each axis, got {listed}")
    # A convolution can take in the zeros around an image, be it the model's input.
    is_border = len(shape) == 4 and not any(listed[:2] + listed[6:])
    step.on_images |= is_border
    x, before, after = step.stored(0), step.ordered(listed[::2]), step.ordered(listed[1::2])
    if step.type == "MIRROR_PAD":
        return _mirrored(step, x, before, after)
    if step.has(2):
        return step.onnx("Pad", x, before + after, step.reshape(step.stored(2), ()))
    if is_border and step.result.is_quantised and step.declared(0).is_encoded_like(step.result):
        step.real_image = step.onnx("Pad", step.real(0), before + after)
    return step.onnx("Pad", x, before + after, zero_of(step))


def _mirrored(step: Step, x: Tensor, before: list[int], after: list[int]) -> Tensor:
    repeats_edge = enum_name("MirrorPadMode", step.options("MirrorPad").mode) == "SYMMETRIC"
    for size, *pair in zip(x.shape, before, after, strict=True):
        if max(pair) >= size + repeats_edge and any(pair):
            raise Refusal(f"expected less padding than the {size} places to mirror, got {pair}")
    if not repeats_edge:
        return step.onnx("Pad", x, before + after, mode="reflect")
    for axis, amounts in enumerate(zip(before, after, strict=True)):
        if any(amounts):
            places = np.pad(np.arange(x.shape[axis], dtype=np.int32), amounts, "symmetric")
            x = step.onnx("Gather", x, places, axis=axis)
    return x


@reads("TILE", limits="Constant repeats.")
def read_tile(step: Step) -> Tensor:
    return step.onnx("Tile", step.stored(0), step.integers(1, "repeats"))


@reads("BROADCAST_TO", limits="Constant shape.")
def read_broadcast_to(step: Step) -> Tensor:
    return step.onnx("Expand", step.stored(0), step.integers(1, "shape"))
