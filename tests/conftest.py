"""Set-up that every test shares."""

import os
import shutil

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Every core has a worker already, so NumPy's own threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Tests build many bundles from the same kernels, each in a scratch folder of its own.
    if shutil.which("ccache") and "CMAKE_CXX_COMPILER_LAUNCHER" not in os.environ:
        os.environ["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
        os.environ["CCACHE_DIR"] = str(config.rootpath / ".pytest_cache" / "ccache")
        os.environ["CCACHE_MAXSIZE"] = "1G"
        os.environ["CCACHE_BASEDIR"] = "/"
        os.environ["CCACHE_NOHASHDIR"] = "1"
