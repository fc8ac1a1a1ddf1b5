"""The CPU features that a bundle's runtime can detect."""

import re

from edgeinfer.core.errors import UsageError
from edgeinfer.core.suggestions import suggest
from edgeinfer.generator.emit.kernel_files import kernel_text
from edgeinfer.profiles import Profile

# A row of the runtime's own table: x86-64's go on with a CPUID leaf, and Arm's with AT_HWCAP.
_ROW = {"x86_64": r'\{"(\w+)", \d', "aarch64": r'\{"(\w+)", AT_HWCAP'}


def detectable_features(architecture: str) -> list[str]:
    return sorted(re.findall(_ROW[architecture], kernel_text("ei/runtime/cpu.cpp")))


def require_detectable_features(profile: Profile) -> None:
    """The runtime takes a feature that it does not know for missing, on every CPU."""
    known = detectable_features(profile.architecture)
    for feature in profile.cpu_features:
        if feature not in known:
            raise UsageError(
                f"Profile {profile.name!r} needs the CPU feature {feature!r}, which the library "
                f"cannot detect on {profile.architecture}, so it would refuse every CPU. Correct "
                "cpu_features, or take out the feature and the compiler flags that need it. "
                + suggest(feature, known, "Features")
            )
