from importlib import resources
from pathlib import Path

import pytest

from edgeinfer.profiles.loader import load_profile
from tests.support.compiled import cached_object, check_call, compiler_for, emulator_for
from tests.support.vision import Probe

KERNELS = Path(str(resources.files("edgeinfer.kernels")))
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


@pytest.fixture(
    scope="package",
    params=["native", pytest.param("x86-avx2", marks=pytest.mark.slow), "pi-cm4", "portable"],
)
def probe(request, tmp_path_factory):
    """The vision kernels for one target. The portable build runs under sanitizers."""
    profile = load_profile(request.param)
    flags = [*profile.compiler_flags, f"-DEI_ISA_{profile.isa.upper()}=1"]
    flags += ["-O1", *SANITIZERS] if request.param == "portable" else ["-O2", "-static"]
    compiler, emulator = compiler_for(profile), emulator_for(profile)

    program = tmp_path_factory.mktemp("vision") / "probe"
    sources = [Path(__file__).with_name("probe.cpp"), *sorted(KERNELS.glob("ei/vision/*.cpp"))]
    flags += ["-std=c++17", "-ffp-contract=off", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    objects = [cached_object(KERNELS, str(path), [compiler, *flags, "-I."]) for path in sources]
    check_call([compiler, *flags, *objects, "-o", program])
    running = Probe([*emulator, program])
    with running.process:
        yield running
