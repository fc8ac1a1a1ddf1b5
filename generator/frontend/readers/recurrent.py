"""LSTM, GRU and RNN: one matrix multiplication for the inputs of all steps, then the steps."""

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.frontend.readers.cast import cast
from edgeinfer.generator.frontend.readers.dynamic_quantize import quantize_by_range
from edgeinfer.generator.frontend.readers.matmul import emit_matmul
from edgeinfer.generator.frontend.readers.operands import (
    apply,
    choice,
    counting,
    flag,
    float_input,
    require_finite,
    reshape,
    shaped_input,
    transpose,
)
from edgeinfer.generator.frontend.readers.source import Refusal, Source, reads
from edgeinfer.generator.graph import BYTES, FLOAT, INT64, Tensor, format_shape
from edgeinfer.generator.ops import RELU, Activation, Function

_CELLS: dict[str, ops.Cell] = {"LSTM": "lstm", "GRU": "gru", "RNN": "rnn"}
_USUAL = {"LSTM": ("sigmoid", "tanh", "tanh"), "GRU": ("sigmoid", "tanh"), "RNN": ("tanh",)}
# By lower-case name, with the defaults of the parameters that each takes.
_ACTIVATIONS = {
    "relu": (RELU, 0),
    "tanh": (Activation("tanh"), 0),
    "sigmoid": (Activation("sigmoid"), 0),
    "softsign": (Activation("softsign"), 0),
    "softplus": (Activation("softplus"), 0),
    "leakyrelu": (Activation("leaky_relu", 0.01), 1),
    "thresholdedrelu": (Activation("thresholded_relu", 1.0), 1),
    "elu": (Activation("elu", 1.0), 1),
    "hardsigmoid": (Activation("hard_sigmoid", 0.2, 0.5), 2),
}


@reads(*_CELLS, limits="Float32; finite weights; no Affine or ScaledTanh activation.")
def read_recurrent(source: Source) -> list[Tensor]:
    return _recurrent(source, quantises_state=False)


def _recurrent(source: Source, quantises_state: bool) -> list[Tensor]:
    x, r = float_input(source, 0), float_input(source, 2, 3)
    if len(x.shape) != 3 or x.size == 0:
        raise Refusal(f"expected steps, batch and features, got {format_shape(x.shape)}")
    direction = choice(source, "direction", ("forward", "reverse", "bidirectional"))
    directions = 1 + (direction == "bidirectional")
    hidden = source.attribute("hidden_size", r.shape[-1])
    cell = _CELLS[source.op_type]
    width = ops.GATES[cell] * hidden
    batch_first = flag(source, "layout")

    def swapped(tensor: Tensor) -> Tensor:
        return transpose(source, tensor, (1, 0, 2)) if batch_first else tensor

    def optional(index: int, role: str, *shape: int) -> Tensor | None:
        return shaped_input(source, index, role, shape) if source.optional(index) else None

    x = swapped(x)
    steps, batch, features = x.shape
    w = shaped_input(source, 1, "W", (directions, width, features))
    r = shaped_input(source, 2, "R", (directions, width, hidden))
    bias, peepholes = (
        optional(3, "B", directions, 2 * width),
        optional(7, "P", directions, 3 * hidden),
    )
    require_finite(w, r, bias, peepholes)
    state = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    initial = [optional(5, "initial_h", *state), optional(6, "initial_c", *state)]
    w = transpose(source, reshape(source, w, (directions * width, features)), (1, 0))
    inputs = [emit_matmul(source, x, w), transpose(source, r, (0, 2, 1)), bias]
    inputs += [_lengths(source, steps, batch), *(t and swapped(t) for t in initial), peepholes]

    clip = source.attribute("clip", None)
    if clip is not None and not clip > 0:
        raise Refusal(f"expected a positive clip, got {clip}")
    shapes = [(steps, batch, directions, hidden), *[(directions, batch, hidden)] * 2]
    wanted = tuple(index for index in range(3) if source.wants_output(index))
    recurrent = ops.Recurrent(
        cell=cell,
        reverse=direction == "reverse",
        clip=clip or 0.0,
        couples_forget=flag(source, "input_forget"),
        linear_before_reset=bool(source.attribute("linear_before_reset", 0)),
        activations=_activations(source, directions),
        written=wanted,
        quantises_state=quantises_state,
    )
    results = source.emit_many(recurrent, inputs, [(shapes[index], FLOAT) for index in wanted])
    sequence_axes = (1, 0, 2, 3) if batch_first else (0, 2, 1, 3)
    outputs = {
        index: swapped(result) if index else transpose(source, result, sequence_axes)
        for index, result in zip(wanted, results, strict=True)
    }
    # The importer does not look at the places of outputs that have no name.
    return [outputs.get(index, x) for index in range(3)]


@reads("com.microsoft.DynamicQuantizeLSTM", limits="As LSTM, at the speed of float32.")
def read_dynamic_quantize_lstm(source: Source) -> list[Tensor]:
    """The input is rounded over its whole range, and the state over its range at each step."""
    source.require_inputs(12, 12)
    source.typed_attribute("hidden_size", 0)
    x = float_input(source, 0, 3)
    if x.shape[1] > 1:
        source.warn(
            "each sequence's state is rounded on its own. ONNX Runtime rounds several together, "
            "as its threads share them out, so parity may fail."
        )
    if lengths := _lengths(source, *x.shape[:2]):
        longest = source.read_as("ReduceMax", [cast(source, lengths, INT64)])
        runs = apply(source, Function.LESS, counting(source, x.shape[0], 0, 3), longest)
        x = apply(source, Function.WHERE, runs, x, 0)
    weights = []
    for index, scale in ((1, 8), (2, 10)):
        integers = source.input(index)
        if len(integers.shape) != 3 or integers.dtype not in BYTES:
            raise Refusal(f"expected {integers.name!r} as 8-bit integers with three axes")
        pair = (
            reshape(source, t, (integers.shape[0], 1, t.size // integers.shape[0]))
            for t in (float_input(source, scale), source.input(scale + 1))
        )
        floats = source.folded(_steps_to_floats(source, integers, *pair))
        weights.append(transpose(source, floats, (0, 2, 1)))
    x = _steps_to_floats(source, *quantize_by_range(source, x))
    source.inputs, source.op_type = [x, *weights, *source.inputs[3:8]], "LSTM"
    return _recurrent(source, quantises_state=True)


def _steps_to_floats(source: Source, x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    steps = apply(source, Function.SUB, cast(source, x, FLOAT), cast(source, zero_point, FLOAT))
    return apply(source, Function.MUL, steps, scale)


def _lengths(source: Source, steps: int, batch: int) -> Tensor | None:
    lengths = source.optional(4)
    if lengths is None:
        return None
    if lengths.shape != (batch,) or lengths.dtype != np.int32:
        raise Refusal(
            f"expected {batch} int32 sequence lengths, "
            f"got {lengths.dtype} of shape {format_shape(lengths.shape)}"
        )
    if lengths.value is not None and not np.all((lengths.value >= 0) & (lengths.value <= steps)):
        raise Refusal(
            f"expected sequence lengths from 0 to {steps}, got others in {lengths.name!r}"
        )
    return lengths


def _activations(source: Source, directions: int) -> tuple[Activation, ...]:
    """Three for each direction. Those that take parameters use up the lists in turn."""
    usual = _USUAL[source.op_type]
    names = source.attribute("activations", ()) or usual * directions
    if source.op_type == "RNN" and len(names) == 2:
        names = names[:directions]  # Its default lists two, whatever the direction.
    if len(names) != len(usual) * directions:
        raise Refusal(f"expected {len(usual) * directions} activations, got {len(names)}")
    alphas = iter(source.attribute("activation_alpha", ()))
    betas = iter(source.attribute("activation_beta", ()))
    found = []
    for index, name in enumerate(names, start=1):
        if name.lower() not in _ACTIVATIONS:
            raise Refusal(f"expected activations among {', '.join(_ACTIVATIONS)}, got {name!r}")
        default, parameters = _ACTIVATIONS[name.lower()]
        alpha = next(alphas, default.alpha) if parameters > 0 else default.alpha
        beta = next(betas, default.beta) if parameters > 1 else default.beta
        found.append(Activation(default.kind, alpha, beta))
        if index % len(usual) == 0:
            found += [Activation("none")] * (3 - len(usual))
    return tuple(found)
