"""Arithmetic, comparisons, activations and conversions."""

from functools import partial, reduce

import numpy as np

from edgeinfer.generator.frontend.readers.source import Refusal
from edgeinfer.generator.frontend.tflite.step import BOUNDS, Step, reads
from edgeinfer.generator.frontend.tflite.values import TO_IMAGE
from edgeinfer.generator.graph import FLOAT, Tensor

# Those that ONNX has under another name.
_SAME = {
    **{name: name.title() for name in ("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "LOG", "NEG")},
    **{name: name.title() for name in ("POW", "RELU", "ROUND", "SIGN", "SIN", "SQRT", "TANH")},
    **{name: name.title() for name in ("EQUAL", "GREATER", "LESS")},
    "GREATER_EQUAL": "GreaterOrEqual",
    "HARD_SWISH": "HardSwish",
    "LESS_EQUAL": "LessOrEqual",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "PRELU": "PRelu",
}


def _operands(step: Step, *, stored: bool = False) -> list[Tensor]:
    """All the inputs, lined up so that they broadcast as they do in the file."""
    ranks = [len(step.shape(index)) for index in step.positions]
    if max(ranks) == 4:
        step.follow(*step.positions)
    tensors = list(map(step.stored if stored else step.real, step.positions))
    if not step.on_images:
        return tensors
    return [
        step.transpose(step.reshape(x, (1,) * (4 - rank) + x.shape), TO_IMAGE)
        if 0 < rank < 4
        else x
        for x, rank in zip(tensors, ranks, strict=True)
    ]


@reads(*_SAME)
def read_same(step: Step) -> Tensor:
    return step.onnx(_SAME[step.type], *_operands(step))


@reads("ADD", "SUB", "MUL", "DIV")
def read_arithmetic(step: Step) -> Tensor:
    name = step.type.title()
    return step.activated(step.onnx(name, *_operands(step)), step.options(name))


@reads("ADD_N")
def read_add_n(step: Step) -> Tensor:
    first, *others = _operands(step)
    return reduce(partial(step.onnx, "Add"), others, first)


@reads("MAXIMUM", "MINIMUM")
def read_extreme(step: Step) -> Tensor:
    return step.onnx(step.type[:3].title(), *_operands(step, stored=True))


@reads("NOT_EQUAL")
def read_not_equal(step: Step) -> Tensor:
    return step.onnx("Not", step.onnx("Equal", *_operands(step)))


@reads("FLOOR_DIV")
def read_floor_div(step: Step) -> Tensor:
    a, b = _operands(step)
    if a.dtype == FLOAT:
        return step.onnx("Floor", step.onnx("Div", a, b))
    return step.onnx("Div", step.onnx("Sub", a, step.onnx("Mod", a, b)), b)


@reads("FLOOR_MOD")
def read_floor_mod(step: Step) -> Tensor:
    a, b = _operands(step)
    if a.dtype != FLOAT:
        return step.onnx("Mod", a, b)
    rest = step.onnx("Mod", a, b, fmod=1)
    has_other_sign = step.onnx("Less", step.onnx("Mul", rest, step.onnx("Sign", b)), 0)
    return step.onnx("Where", has_other_sign, step.onnx("Add", rest, b), rest)


@reads("SQUARE", "SQUARED_DIFFERENCE")
def read_square(step: Step) -> Tensor:
    operands = _operands(step)
    x = operands[0] if step.type == "SQUARE" else step.onnx("Sub", *operands)
    return step.onnx("Mul", x, x)


@reads("RSQRT")
def read_rsqrt(step: Step) -> Tensor:
    return step.onnx("Reciprocal", step.onnx("Sqrt", *_operands(step)))


@reads("SELECT", "SELECT_V2")
def read_select(step: Step) -> Tensor:
    rank = len(step.shape(1))
    if step.type == "SELECT" and len(step.shape(0)) == 1 < rank:
        # The older operator takes a list of conditions along the first axis.
        rows = step.reshape(step.stored(0), step.shape(0) + (1,) * (rank - 1))
        return step.onnx("Where", rows, step.stored(1), step.stored(2))
    return step.onnx("Where", *_operands(step, stored=True))


@reads(*BOUNDS)
def read_clip(step: Step) -> Tensor:
    (x,) = _operands(step)
    return step.onnx("Clip", x, *BOUNDS[step.type])


@reads("LEAKY_RELU")
def read_leaky_relu(step: Step) -> Tensor:
    return step.onnx("LeakyRelu", *_operands(step), alpha=float(step.options("LeakyRelu").alpha))


@reads("GELU")
def read_gelu(step: Step) -> Tensor:
    form = "tanh" if step.options("Gelu").approximate else "none"
    return step.onnx("Gelu", *_operands(step), approximate=form)


@reads("CAST")
def read_cast(step: Step) -> Tensor:
    (x,) = _operands(step, stored=True)
    return step.cast(x, step.result.dtype)


@reads("QUANTIZE", "DEQUANTIZE")
def read_conversion(step: Step) -> Tensor:
    (x,) = _operands(step)
    if x.dtype.kind != "f":
        raise Refusal(f"expected a scale for {step.declared(0).name!r}, got none")
    return step.cast(x, FLOAT)


@reads("DENSIFY")
def read_densify(step: Step) -> Tensor:
    return Tensor.constant(step.declared(0).name, step.constant(0, "sparse weights"))


@reads("ZEROS_LIKE")
def read_zeros_like(step: Step) -> Tensor:
    return step.literal(np.broadcast_to(np.zeros((), step.result.dtype), step.shape(0)))
