import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edgeinfer.checking.reference.oracle import Oracle
from tests.support.measured import parse


def test_products_at_the_extremes_do_not_saturate():
    model = parse(
        """net (uint8[1, 64, 2, 2] x) => (uint8[1, 16, 2, 2] y, uint8[4, 16] z) {
            y = QLinearConv(x, one, u0, w, one, s0, step, u0)
            rows = Reshape(x, shape)
            z = QLinearMatMul(rows, one, u0, m, one, s0, step, u0)
            floats = Cast<to = 1>(rows)
            bytes, scale, zero = DynamicQuantizeLinear(floats)
            sums = MatMulInteger(bytes, m, zero, s0)
        }""",
        **{"w": np.full((16, 64, 1, 1), 127, np.int8), "m": np.full((64, 16), 127, np.int8)},
        **{"one": np.float32(1), "step": np.float32(10_000), "shape": [4, 64]},
        **{"u0": np.uint8(0), "s0": np.int8(0)},
    )
    oracle = Oracle(model)
    values = oracle.evaluate({"x": np.full((1, 64, 2, 2), 255, np.uint8)}, ["y", "z", "sums"])
    assert set(values["sums"].flat) == {64 * 255 * 127}
    assert oracle.engine.startswith("ONNX Runtime")
    assert {*values["y"].flat, *values["z"].flat} == {round(64 * 255 * 127 / 10_000)}


@pytest.mark.slow
def test_nor_on_a_cpu_without_vnni():
    if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("needs an x86 machine with QEMU")
    script = (
        "import runpy, sys; sys.path.append('.'); "
        "runpy.run_path(sys.argv[1])['test_products_at_the_extremes_do_not_saturate']()"
    )
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-P", "-c", script, __file__]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True)
