"""STFT, as a strided convolution whose filters are the window times each frequency's wave."""

import numpy as np

from edgeinfer.generator.frontend.readers.conv import emit_exact
from edgeinfer.generator.frontend.readers.fourier import transform
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    flag,
    float_input,
    one_integer,
    reshape,
    shaped_input,
    transpose,
)
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import FLOAT, INT32, Tensor, format_shape
from edgeinfer.generator.ops import Function

# The filters grow with its square.
_LONGEST_FRAME = 4096


@reads("STFT", limits=f"Float32; constant step. Frames of over {_LONGEST_FRAME} are as for DFT.")
def read_stft(source: Source) -> Tensor:
    x = float_input(source, 0, least_rank=2)
    # PyTorch's TorchScript exporter leaves out the last axis, and ONNX Runtime accepts that.
    if x.shape[2:] not in ((), (1,), (2,)):
        raise Refusal(f"expected batch x length x 1 or 2, got {format_shape(x.shape)}")
    batch, length, parts = (*x.shape, 1)[:3]
    step = one_integer(source, 1, "frame_step")
    frame = one_integer(source, 3, "frame_length") if source.optional(3) else source.input(2).size
    if not 1 <= frame <= length or step < 1:
        raise Refusal(f"expected frames of 1 to {length} samples and a step, got {frame}, {step}")
    bins = frame // 2 + 1 if flag(source, "onesided", True) else frame
    if parts == 2 or frame > _LONGEST_FRAME:
        starts = np.arange(0, length - frame + 1, step)
        source.reserve_table(len(starts) * frame, 1)
        places = source.literal(starts[:, None] + np.arange(frame), INT32)
        frames = source.read_as(
            "Gather", [reshape(source, x, (batch, length, parts)), places], axis=1
        )
        if source.optional(2):
            window = reshape(source, shaped_input(source, 2, "the window", (frame,)), (frame, 1))
            frames = apply(source, Function.MUL, frames, window)
        return transform(source, frames, frame, bins)
    source.reserve_table(bins * frame, 1)
    angles = np.outer(np.arange(bins), np.arange(frame)) % frame * (-2 * np.pi / frame)
    waves = np.stack([np.cos(angles), np.sin(angles)], 1).reshape(2 * bins, 1, frame)
    filters = source.literal(waves, FLOAT)
    if source.optional(2):
        window = shaped_input(source, 2, "the window", (frame,))
        filters = source.folded(apply(source, Function.MUL, filters, window))
    y = emit_exact(source, reshape(source, x, (batch, 1, length)), filters, strides=(step,))
    return reshape(source, transpose(source, y, (0, 2, 1)), (batch, y.shape[2], bins, 2))
