"""The file with which the runner checks a device by itself. docs/formats.md describes it."""

from pathlib import Path

import numpy as np

from edgeinfer.checking.parity.check import ParityRun
from edgeinfer.checking.parity.limits import ABSOLUTE_TOLERANCE, Limits
from edgeinfer.checking.parity.noise import signal_levels
from edgeinfer.checking.parity.scales import scales
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.tensor_file import write_tensors
from edgeinfer.generator.graph import Array

FORMAT_VERSION = 1


def write_check_file(path: Path, manifest: Manifest, run: ParityRun, limits: Limits) -> None:
    """It holds the bundle's own outputs, since in int8 and fp16 the reference's may differ."""
    by_noise = manifest.precision in ("fp16", "fp16-fast")
    budgets = _noise_budgets if by_noise else _value_budgets
    tensors = [np.array([FORMAT_VERSION, by_noise], np.uint32)]
    tensors += [run.inputs[info.name] for info in manifest.inputs]
    for info in manifest.outputs:
        output = run.inference.outputs[info.name]
        if output.dtype.kind == "f":
            tensors += [output, budgets(output.astype(np.float64), run.parts[info.name], limits)]
        else:
            tensors += [output, np.empty(0)]
    write_tensors(path, tensors, shaped=manifest.varies)


def _value_budgets(output: Array, parts: Array | None, limits: Limits) -> Array:
    return np.full(output.shape, limits.tolerance * scales(output, parts) + ABSOLUTE_TOLERANCE)


def _noise_budgets(output: Array, parts: Array | None, limits: Limits) -> Array:
    finite = np.isfinite(output)
    signal = np.zeros(np.count_nonzero(finite))
    for within, level in signal_levels(output, finite, parts):
        signal[within] = level
    budgets = np.full(output.shape, ABSOLUTE_TOLERANCE)
    budgets[finite] += limits.noise_share * signal
    return budgets
