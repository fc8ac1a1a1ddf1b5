"""How a bundle's C++ is compiled, whatever the target."""

# Results must not depend on where the compiler fuses a multiply-add, nor on a consumer's
# -ffast-math. The rest keeps the C++ library out of the link.
COMMON_FLAGS = (
    "-fno-fast-math",
    "-ffp-contract=off",
    "-fno-exceptions",
    "-fno-rtti",
    "-ffunction-sections",
    "-fdata-sections",
    "-Wall",
    "-Wextra",
    "-Wpedantic",
)
# GCC's early scheduler hoists loads until a NEON tile no longer fits the registers.
GCC_ARM_FLAGS = ("-fno-schedule-insns",)

_BASELINE = (
    "ei/runtime/",
    "ei/vision/bmp.cpp",
    "ei/vision/classes.cpp",
    "runner/",
    "model/api.cpp",
    "model/description.cpp",
)


def is_baseline(path: str) -> bool:
    """Whether this source runs before the CPU is checked, and so gets no target flags."""
    return path.startswith(_BASELINE)
