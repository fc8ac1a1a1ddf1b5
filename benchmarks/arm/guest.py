"""Runs a peer under QEMU: between counter.c's marks, or once for its outputs.

python -m benchmarks.arm.guest ENGINE MODEL PRECISION INPUTS.npz [OUTPUTS.npz]
"""

import contextlib
import importlib
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.peers import PEERS, Job, read_arrays

_MARK = 0x7EA5EED


def _mark() -> None:
    with contextlib.suppress(OSError):
        os.close(_MARK)


if __name__ == "__main__":
    engine, model, precision, given, *written = sys.argv[1:]
    job = Job(Path(model), precision, read_arrays(Path(given)), threads=1)
    infer = PEERS[engine].load(importlib.import_module(PEERS[engine].module), job)
    if written:
        np.savez(written[0], *infer())
    else:
        for _ in range(2):
            _mark()
            infer()
        _mark()
