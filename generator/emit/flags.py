"""How a bundle's C++ is compiled."""

from edgeinfer.profiles import Profile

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

_BASELINE = (
    "ei/runtime/",
    "ei/vision/bmp.cpp",
    "ei/vision/classes.cpp",
    "runner/",
    "model/api.cpp",
    "model/description.cpp",
    "model/task.cpp",
)


def gcc_flags(profile: Profile) -> tuple[str, ...]:
    """What GCC needs beside the profile's own flags."""
    if profile.isa == "avx512":
        # Allocating registers loop by loop, it spills a tile's sums for the epilogue's constants.
        return ("-fira-region=one",)
    # Its early scheduler hoists loads until a NEON tile no longer fits the registers. In-order
    # cores cannot do without it, and their tiles' loops leave it nothing to move.
    unscheduled = profile.architecture == "aarch64" and not profile.is_in_order
    return ("-fno-schedule-insns",) if unscheduled else ()


def is_baseline(path: str) -> bool:
    """Whether this source runs before the CPU is checked, and so gets no target flags."""
    return path.startswith(_BASELINE)
