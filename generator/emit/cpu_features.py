"""The CPU features that a bundle's runtime can detect, named as in /proc/cpuinfo."""

from collections.abc import Iterator, Mapping

from edgeinfer.core.errors import UsageError
from edgeinfer.core.suggestions import suggest
from edgeinfer.profiles import Profile

# CPUID's leaf, subleaf, register and bit, and the state that the system must save.
_X86_64 = {
    "sse2": (1, 0, "kEdx", 26, 0),
    "pni": (1, 0, "kEcx", 0, 0),
    "ssse3": (1, 0, "kEcx", 9, 0),
    "fma": (1, 0, "kEcx", 12, "kYmm"),
    "sse4_1": (1, 0, "kEcx", 19, 0),
    "sse4_2": (1, 0, "kEcx", 20, 0),
    "movbe": (1, 0, "kEcx", 22, 0),
    "popcnt": (1, 0, "kEcx", 23, 0),
    "avx": (1, 0, "kEcx", 28, "kYmm"),
    "f16c": (1, 0, "kEcx", 29, "kYmm"),
    "bmi1": (7, 0, "kEbx", 3, 0),
    "avx2": (7, 0, "kEbx", 5, "kYmm"),
    "bmi2": (7, 0, "kEbx", 8, 0),
    "avx512f": (7, 0, "kEbx", 16, "kZmm"),
    "avx512dq": (7, 0, "kEbx", 17, "kZmm"),
    "avx512cd": (7, 0, "kEbx", 28, "kZmm"),
    "avx512bw": (7, 0, "kEbx", 30, "kZmm"),
    "avx512vl": (7, 0, "kEbx", 31, "kZmm"),
    "avx512vbmi": (7, 0, "kEcx", 1, "kZmm"),
    "avx512_vnni": (7, 0, "kEcx", 11, "kZmm"),
    "avx512_fp16": (7, 0, "kEdx", 23, "kZmm"),
    "avx_vnni": (7, 1, "kEax", 4, "kYmm"),
    "avx512_bf16": (7, 1, "kEax", 5, "kZmm"),
    "abm": (0x80000001, 0, "kEcx", 5, 0),
}
# The entry of the auxiliary vector, and the bit.
_AARCH64 = {
    "fp": ("AT_HWCAP", 0),
    "asimd": ("AT_HWCAP", 1),
    "aes": ("AT_HWCAP", 3),
    "pmull": ("AT_HWCAP", 4),
    "sha1": ("AT_HWCAP", 5),
    "sha2": ("AT_HWCAP", 6),
    "crc32": ("AT_HWCAP", 7),
    "atomics": ("AT_HWCAP", 8),
    "fphp": ("AT_HWCAP", 9),
    "asimdhp": ("AT_HWCAP", 10),
    "asimdrdm": ("AT_HWCAP", 12),
    "jscvt": ("AT_HWCAP", 13),
    "fcma": ("AT_HWCAP", 14),
    "lrcpc": ("AT_HWCAP", 15),
    "sha3": ("AT_HWCAP", 17),
    "asimddp": ("AT_HWCAP", 20),
    "sha512": ("AT_HWCAP", 21),
    "sve": ("AT_HWCAP", 22),
    "asimdfhm": ("AT_HWCAP", 23),
    "ilrcpc": ("AT_HWCAP", 26),
    "flagm": ("AT_HWCAP", 27),
    "sve2": ("AT_HWCAP2", 1),
    "frint": ("AT_HWCAP2", 8),
    "i8mm": ("AT_HWCAP2", 13),
    "bf16": ("AT_HWCAP2", 14),
}
FEATURES: dict[str, Mapping[str, tuple[object, ...]]] = {"x86_64": _X86_64, "aarch64": _AARCH64}


def feature_rows(profile: Profile) -> Iterator[str]:
    """A CpuFeature of runtime/architecture.h for each feature that the profile needs."""
    known = FEATURES[profile.architecture]
    for feature in profile.cpu_features:
        if feature not in known:
            raise UsageError(
                f"Profile {profile.name!r} needs the CPU feature {feature!r}, which the library "
                f"cannot detect on {profile.architecture}, so it would refuse every CPU. Correct "
                "cpu_features, or take out the feature and the compiler flags that need it. "
                + suggest(feature, sorted(known), "Features")
            )
        yield f'{{"{feature}", {", ".join(map(str, known[feature]))}}}'
