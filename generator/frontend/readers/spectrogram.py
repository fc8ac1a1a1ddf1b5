"""STFT, as a strided convolution whose filters are the window times each frequency's wave."""

import numpy as np

from edgeinfer.generator.frontend.readers.conv import emit_exact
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
from edgeinfer.generator.graph import FLOAT, Tensor, format_shape
from edgeinfer.generator.ops import Function

# The filters grow with its square.
_LONGEST_FRAME = 4096


@reads("STFT", limits=f"Float32; a real signal; constant step; frames of up to {_LONGEST_FRAME}.")
def read_stft(source: Source) -> Tensor:
    x = float_input(source, 0, least_rank=2)
    # PyTorch's TorchScript exporter leaves out the last axis, and ONNX Runtime accepts that.
    if x.shape[2:] not in ((), (1,)):
        raise Refusal(f"expected a real signal, batch x length x 1, got {format_shape(x.shape)}")
    step = one_integer(source, 1, "frame_step")
    frame = one_integer(source, 3, "frame_length") if source.optional(3) else source.input(2).size
    if not 1 <= frame <= _LONGEST_FRAME:
        raise Refusal(f"expected frames of 1 to {_LONGEST_FRAME} samples, got {frame}")
    bins = frame // 2 + 1 if flag(source, "onesided", True) else frame
    source.reserve_table(bins * frame, 1)
    angles = np.outer(np.arange(bins), np.arange(frame)) % frame * (-2 * np.pi / frame)
    waves = np.stack([np.cos(angles), np.sin(angles)], 1).reshape(2 * bins, 1, frame)
    filters = source.literal(waves, FLOAT)
    if source.optional(2):
        window = shaped_input(source, 2, "the window", (frame,))
        filters = source.folded(apply(source, Function.MUL, filters, window))
    batch, length = x.shape[:2]
    y = emit_exact(source, reshape(source, x, (batch, 1, length)), filters, strides=(step,))
    return reshape(source, transpose(source, y, (0, 2, 1)), (batch, y.shape[2], bins, 2))
