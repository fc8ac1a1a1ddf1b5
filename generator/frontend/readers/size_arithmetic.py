"""Follows a model's arithmetic on its own shapes, so that it is known as formulas of the sizes.

The nodes stay in the graph, and are dropped if nothing but shapes comes of them.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BOOL, FLOAT, INT32, INT64, Array, Node, Tensor, is_a
from edgeinfer.generator.limits import MAX_RANK
from edgeinfer.generator.ops import Function
from edgeinfer.generator.symbolic import (
    Size,
    Varies,
    exact_quotient,
    greatest,
    is_positive,
    larger,
    least,
    smaller,
    varies,
)

_MOST_ELEMENTS = 2 * MAX_RANK
# A float's formula counts steps of one over this, as far as float32 is exact.
_FLOAT_STEPS = 256
_MOVES = (*ops.VIEWS, ops.Concat, ops.Expand)


def _truncated(a: int, b: int) -> int:
    return (abs(a) // abs(b)) * (-1 if (a < 0) != (b < 0) else 1)


def _exactly(a: int, b: int) -> int:
    if (quotient := exact_quotient(a, b)) is None:
        raise Varies
    return quotient


_ON_ANY: dict[object, Callable[..., int]] = {
    Function.ADD: lambda a, b: a + b,
    Function.SUB: lambda a, b: a - b,
    Function.NEG: lambda a: -a,
    Function.ABS: abs,
    Function.MAX: larger,
    Function.MIN: smaller,
    Function.EQUAL: lambda a, b: 1 - is_positive(abs(a - b)),
    Function.LESS: lambda a, b: is_positive(b - a),
    Function.GREATER: lambda a, b: is_positive(a - b),
    Function.LESS_OR_EQUAL: lambda a, b: 1 - is_positive(a - b),
    Function.GREATER_OR_EQUAL: lambda a, b: 1 - is_positive(b - a),
    Function.NOT: lambda a: 1 - a,
    Function.AND: smaller,
    Function.OR: larger,
    Function.WHERE: lambda chosen, a, b: chosen * a + (1 - chosen) * b,
}
_ON_INTEGERS = _ON_ANY | {
    Function.MUL: lambda a, b: a * b,
    Function.DIV: _truncated,
    Function.MOD: lambda a, b: a % b,
}
_ON_FLOATS = _ON_ANY | {
    Function.MUL: lambda a, b: _exactly(a * b, _FLOAT_STEPS),
    Function.DIV: lambda a, b: _exactly(a * _FLOAT_STEPS, b),
    Function.FLOOR: lambda a: a // _FLOAT_STEPS * _FLOAT_STEPS,
    Function.CEIL: lambda a: -(-a // _FLOAT_STEPS) * _FLOAT_STEPS,
}


def follow_sizes(node: Node) -> None:
    """Gives the result its formulas where they can be told, or its value if none of them varies."""
    if isinstance(node.op, ops.Sizes):
        found = np.array(node.op.values, object).reshape(node.output.shape)
    elif all(tensor.formulas is None for tensor in node.operands) or len(node.outputs) > 1:
        return
    else:
        try:
            found = np.asarray(_result(node), object)
        except (Varies, ZeroDivisionError):
            return
    result = node.output
    if not all(_is_exact(each, result) for each in found.flat):
        return
    if varies(*found.flat):
        result.formulas = found
    else:
        steps = _FLOAT_STEPS if result.dtype == FLOAT else None
        result.value = np.asarray(found / steps if steps else found).astype(result.dtype)


def whole_number(tensor: Tensor) -> int | None:
    """The formula of a tensor that has just one, unless it may be a fraction."""
    assert tensor.formulas is not None
    return exact_quotient(tensor.formulas.item(), _steps(tensor))


def _result(node: Node) -> Any:
    if any(t.varies or t.size > _MOST_ELEMENTS for t in (*node.operands, node.output)):
        raise Varies
    operands = [_formulas(tensor) for tensor in node.operands]
    if is_a(node, *_MOVES):
        return node.op.fold(replace(node, inputs=[Tensor.constant("", x) for x in operands]))
    if is_a(node, ops.Gather) and node.input(1).value is not None:
        return np.take(operands[0], node.input(1).data, node.op.axis)
    is_float = node.input(-1).dtype == FLOAT
    if is_a(node, ops.Reduce) and node.op.kind in ("product", "sum") and not is_float:
        reduce = np.prod if node.op.kind == "product" else np.sum
        return reduce(operands[0], node.op.axes, keepdims=True)
    if is_a(node, ops.Cast):
        return np.frompyfunc(lambda x: _converted(x, is_float, node.output), 1, 1)(*operands)
    functions = _ON_FLOATS if is_float else _ON_INTEGERS
    if not isinstance(node.op, Function) or node.op not in functions:
        raise Varies
    function: Any = functions[node.op]
    return np.frompyfunc(function, len(operands), 1)(*operands)


def _converted(x: int, is_float: bool, result: Tensor) -> int:
    if result.dtype == BOOL:
        return is_positive(abs(x))
    return _truncated(x, _FLOAT_STEPS) if is_float else x * _steps(result)


def _steps(tensor: Tensor) -> int:
    return _FLOAT_STEPS if tensor.dtype == FLOAT else 1


def _formulas(tensor: Tensor) -> Array:
    if tensor.formulas is not None:
        return tensor.formulas
    if tensor.value is None or tensor.dtype not in (FLOAT, INT32, INT64, BOOL):
        raise Varies
    counts = [number * _steps(tensor) for number in tensor.value.reshape(-1).tolist()]
    if any(count % 1 != 0 for count in counts):
        raise Varies
    return np.array(list(map(int, counts)), object).reshape(tensor.shape)


def _is_exact(size: int, tensor: Tensor) -> bool:
    """Whether the tensor's type holds every value of `size`."""
    reach = max(-least(size), greatest(size))
    if tensor.dtype == FLOAT:
        counts = size.terms.values() if isinstance(size, Size) else [size]
        return reach // math.gcd(_FLOAT_STEPS, *counts) <= 1 << 24
    if tensor.dtype in (INT32, INT64):
        return reach <= np.iinfo(tensor.dtype).max
    return tensor.dtype == BOOL
