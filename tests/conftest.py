"""Set-up that every test shares."""

import os
import shutil

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers(config):
    """One more than the CPUs, since the deploy tests spend much of their time waiting."""
    return len(os.sched_getaffinity(0)) + 1


def pytest_configure(config):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Every core has a worker already, so NumPy's own threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Tests start the command line hundreds of times, and each would compile its Python anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Tests build many bundles from the same kernels, each in a scratch folder of its own.
    if shutil.which("ccache") and "CMAKE_CXX_COMPILER_LAUNCHER" not in os.environ:
        os.environ["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
        os.environ["CCACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "ccache")
        os.environ["CCACHE_MAXSIZE"] = "1G"
        os.environ["CCACHE_BASEDIR"] = "/"
        os.environ["CCACHE_NOHASHDIR"] = "1"
        # Or each file that is not in the cache is preprocessed twice.
        os.environ["CCACHE_DEPEND"] = "1"
    # Workers inherit it.
    if not hasattr(config, "workerinput"):
        launcher = os.environ.get("CMAKE_CXX_COMPILER_LAUNCHER", "env")
        script = config.rootpath / "tests" / "support" / "launcher.sh"
        os.environ["CMAKE_CXX_COMPILER_LAUNCHER"] = f"sh;{script};{launcher}"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Quick tests that build through CMake are about what surrounds the kernels, so they skip the
    optimiser. Slow tests do not, and support/compiled.py always optimises the kernels."""
    os.environ["EDGEINFER_TEST_OPTIMISATION"] = "" if item.get_closest_marker("slow") else "-O0"
