"""Makes foreign text and numbers safe to stand in C++."""

import re
import unicodedata

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.graph import DType

KEYWORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    char8_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq""".split()  # noqa: SIM905
)

# With generated code's own names, and the lower-case macros of compilers and the C library.
RESERVED = KEYWORDS | {"frame", "sizes", "std", "assert", "errno", "linux", "unix"}
RESERVED |= {"math_errhandling", "stdin", "stdout", "stderr"}
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_C_TYPES = {"float16": "uint16_t", "float32": "float", "float64": "double", "bool": "uint8_t"} | {
    name: f"{name}_t" for name in _INTEGERS
}
_LONGEST_SHOWN = 160


def c_type(dtype: DType) -> str:
    if dtype.name not in _C_TYPES:
        raise ModelError(
            f"The model has a {dtype.name} tensor, and edgeinfer computes in float32, integers "
            "and bool. Export it in float32."
        )
    return _C_TYPES[dtype.name]


def type_code(dtype: DType) -> str:
    c_type(dtype)
    return f"EDGEINFER_{dtype.name.upper()}"


def identifier(text: str) -> str:
    """Lower-case ASCII words joined by single underscores; may be empty or start with a digit."""
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", unaccented.lower()))


def shown(text: str) -> str:
    """Text for a table or a // comment: one printable line that cannot splice the next."""
    if len(text) > _LONGEST_SHOWN:
        text = f"{text[: _LONGEST_SHOWN // 2]}...{text[-_LONGEST_SHOWN // 2 :]}"
    printable = (c if c.isprintable() and c != "\\" else f"<U+{ord(c):04X}>" for c in text)
    # ??/ is a trigraph for the backslash.
    return re.sub(r"(?<=\?)\?", "<U+003F>", "".join(printable))


def string_literal(text: str) -> str:
    # Octal escapes end after three digits; hexadecimal ones would swallow what follows.
    data = text.replace("\0", "\ufffd").encode(errors="replace")
    escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(escaped)}"'


def int_literal(value: int) -> str:
    if value == -(2**63):
        return "INT64_MIN"
    return f"{value}u" if value >= 2**63 else str(value)
