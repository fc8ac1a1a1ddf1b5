"""Each elementwise operation as a C++ expression, in which {0}, {1}... are the operands."""

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BOOL, DOUBLE, Node
from edgeinfer.generator.ops import Function
from edgeinfer.generator.program import float_literal

# On Vec and IntVec masks. A function that is not here has a C++ one of its name in lower case.
_VECTOR = {
    Function.ADD: "{0} + {1}",
    Function.SUB: "{0} - {1}",
    Function.MUL: "{0} * {1}",
    Function.DIV: "{0} / {1}",
    Function.MAX: "maximum({0}, {1})",
    Function.MIN: "minimum({0}, {1})",
    Function.POW: "power({0}, {1})",
    Function.PRELU: "{0} < Vec{{}} ? {0} * {1} : {0}",
    Function.AND: "{0} & {1}",
    Function.OR: "{0} | {1}",
    Function.XOR: "{0} ^ {1}",
    Function.NOT: "~{0}",
    Function.IS_NAN: "~is_equal({0}, {0})",
    Function.RECIPROCAL: "1.0f / {0}",
    Function.NEG: "-{0}",
}
# On single elements, for nodes with integers. {T} is the result's type.
_SCALAR = {
    Function.ADD: "add({0}, {1})",
    Function.SUB: "subtract({0}, {1})",
    Function.MUL: "multiply_integers({0}, {1})",
    Function.DIV: "divide({0}, {1})",
    Function.MAX: "is_less({0}, {1}) ? {1} : {0}",
    Function.MIN: "is_less({0}, {1}) ? {0} : {1}",
    Function.POW: "integer_power({0}, {1})",
    Function.PRELU: "is_negative({0}) ? multiply_integers({0}, {1}) : {0}",
    Function.BITWISE_AND: "{0} & {1}",
    Function.BITWISE_OR: "{0} | {1}",
    Function.BITWISE_XOR: "{0} ^ {1}",
    Function.BITWISE_NOT: "static_cast<{T}>(~{0})",
    Function.SHIFT_LEFT: "shift_left({0}, {1})",
    Function.SHIFT_RIGHT: "shift_right({0}, {1})",
    Function.ERF: "to_integer<{T}>(__builtin_erf(static_cast<double>({0})))",
    Function.ABS: "is_negative({0}) ? negate({0}) : {0}",
    Function.NEG: "negate({0})",
    Function.SIGN: "static_cast<{T}>(({0} > 0) - is_negative({0}))",
}
# On single doubles. A function that is not here is the C library's of its name in lower case.
_DOUBLE = {
    **{function: _VECTOR[function] for function in (*ops.ARITHMETIC, Function.NEG)},
    Function.MAX: "is_less({0}, {1}) || __builtin_isnan({1}) ? {1} : {0}",
    Function.MIN: "is_less({1}, {0}) || __builtin_isnan({1}) ? {1} : {0}",
    Function.POW: "__builtin_pow({0}, static_cast<double>({1}))",
    Function.PRELU: "{0} < 0 ? {0} * {1} : {0}",
    Function.IS_NAN: "__builtin_isnan({0})",
    Function.ROUND: "__builtin_nearbyint({0})",
    Function.RECIPROCAL: "1 / {0}",
    Function.ABS: "__builtin_fabs({0})",
    Function.SIGN: "{0} > 0 ? 1.0 : {0} < 0 ? -1.0 : {0}",
}
_EITHER = {
    Function.MOD: "floored_remainder({0}, {1})",
    Function.FMOD: "truncated_remainder({0}, {1})",
    Function.EQUAL: "is_equal({0}, {1})",
    Function.LESS: "is_less({0}, {1})",
    Function.GREATER: "is_less({1}, {0})",
    Function.LESS_OR_EQUAL: "is_at_most({0}, {1})",
    Function.GREATER_OR_EQUAL: "is_at_most({1}, {0})",
    Function.WHERE: "{0} ? {1} : {2}",
}


def expression(node: Node[ops.Elementwise]) -> str:
    vectorised = node.op.is_vectorised(node)
    match node.op:
        case Function.POW if vectorised and node.input(1).size == 1:
            return "power({0}, {1}[0])"
        case Function() as function if function in _EITHER:
            return _EITHER[function]
        case Function() as function if vectorised:
            return _VECTOR.get(function, f"{function.name.lower()}({{0}})")
        case Function() as function if node.input(0).dtype == DOUBLE:
            return _DOUBLE.get(function, f"__builtin_{function.name.lower()}({{0}})")
        case Function() as function:
            return _SCALAR[function]
        case ops.Activation(kind) as activation:
            # Learned parameters follow the operand, as more of them.
            numbers = activation.parameters
            texts = (
                ("{1}", "{2}")[: len(numbers)]
                if activation.is_learned
                else map(float_literal, numbers)
            )
            return f"{kind}({', '.join(['{0}', *texts])})"
        case ops.Cast():
            return _cast(node, vectorised)
        case ops.Quantize():
            return "quantize<{T}>({0}, {1}, {2})"
        case ops.Dequantize():
            return "({0} - {2}) * {1}"
    raise NotImplementedError(node.op)


def _cast(node: Node, vectorised: bool) -> str:
    source = node.input(0).dtype
    if not vectorised:
        truncates = source.kind == "f" and node.output.dtype.kind in "iu"
        return "to_integer<{T}>({0})" if truncates else "static_cast<{T}>({0})"
    if node.output.dtype == BOOL:
        return "{0} != Vec{{}}"
    return "{0} ? splat(1.0f) : Vec{{}}" if source == BOOL else "{0}"
