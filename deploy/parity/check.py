"""Runs both sides of a parity check and gives the verdict."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from edgeinfer.core.arrays import conform_all, write_npz
from edgeinfer.core.classes import is_classifier
from edgeinfer.core.errors import DeviceError
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.inference import Inference, infer
from edgeinfer.deploy.parity.compare import TOLERANCE, compare, top_class_problem
from edgeinfer.deploy.parity.expected import Expected
from edgeinfer.deploy.parity.layers import judge_layers
from edgeinfer.deploy.parity.result import ParityResult, TensorParity
from edgeinfer.deploy.staging import Staged
from edgeinfer.generator.graph import Array


def check_parity(
    staged: Staged,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    tolerance: float | None = None,
    layers: bool = False,
    dump: Path | None = None,
    progress: Progress = SILENT,
) -> ParityResult:
    """A mismatch is a result and not an error. Inputs that are not given are seeded.

    When the outputs disagree, the layers are compared unasked, to name the first bad one.
    """
    manifest = staged.manifest
    tolerance = TOLERANCE if tolerance is None else tolerance
    given = conform_all(inputs or {}, manifest.inputs)
    with progress.step(f"Checking {manifest.model}'s parity on {staged.device.name}"):
        expected = Expected(staged.bundle, manifest, given)
        inference = _infer(staged, expected, layers or dump is not None)
        result = _judge(manifest, inference, expected, tolerance, given)
    if not result.passed and not inference.layers:
        try:
            with progress.step("Comparing layer by layer"):
                inference = _infer(staged, expected, layers=True)
        except DeviceError as error:
            result.notes.append(f"The layers could not be compared: {error}")
        else:
            result = _confirmed(
                result, _judge(manifest, inference, expected, tolerance, given), expected
            )
    if dump is not None:
        actual = _tensors(inference)
        write_npz(dump / "inputs.npz", expected.inputs)
        write_npz(dump / "device.npz", actual)
        write_npz(dump / "reference.npz", {n: v for n, v in expected.values.items() if n in actual})
    return result


def _infer(staged: Staged, expected: Expected, layers: bool) -> Inference:
    return expected.under_onnx_names(infer(staged, expected.inputs, layers=layers))


def _confirmed(failure: ParityResult, again: ParityResult, expected: Expected) -> ParityResult:
    """Only a tie can overturn a failure: a device that is right every other time is broken."""
    if again.passed and not expected.ties:
        failure.notes.append("A second run passed, so the device does not repeat its results.")
        return failure
    return again


def _tensors(inference: Inference) -> dict[str, Array]:
    return {
        n: value for layer in inference.layers for n, value in layer.items()
    } | inference.outputs


def _judge(
    manifest: Manifest,
    inference: Inference,
    expected: Expected,
    tolerance: float,
    given: Mapping[str, Array],
) -> ParityResult:
    expected.compute(_tensors(inference), tolerance)

    def compare_all(tensors: Mapping[str, Array]) -> list[TensorParity]:
        return [
            compare(name, value, expected.values[name], tolerance, expected.parts(name))
            for name, value in tensors.items()
            if name in expected.oracle.written_by or name in inference.outputs
        ]

    outputs = compare_all(inference.outputs)
    if is_classifier(manifest) and (scores := outputs[0]).passed:
        name = scores.name
        scores.problem = top_class_problem(inference.outputs[name], expected.values[name])
        scores.passed = not scores.problem
    layers = []
    if inference.layers:
        compared = [compare_all(tensors) for tensors in inference.layers]
        layers = judge_layers(manifest.layers, compared, expected.inputs)
    seeded = [info.name for info in manifest.inputs if info.name not in given]
    return ParityResult(
        passed=all(output.passed for output in outputs) and all(layer.passed for layer in layers),
        max_abs_error=max(output.max_abs_error for output in outputs),
        tolerance=tolerance,
        reference=expected.oracle.engine,
        inputs="given" if not seeded else "given and seeded" if given else "seeded",
        outputs=outputs,
        layers=layers,
        first_bad_layer=next(
            (each.name for each in layers if each.jumped or not each.passed), None
        ),
        notes=_notes(inference, expected),
    )


def _notes(inference: Inference, expected: Expected) -> list[str]:
    notes = [
        f"{name!r} breaks a tie the other way; the reference went on from the device's choice."
        for name in expected.ties
    ]
    for name in inference.outputs:
        value = expected.values[name]
        if value.size > 1 and (np.isnan(value).all() or (value == value.flat[0]).all()):
            notes.append(
                f"All of {name!r} is {value.flat[0]} in the reference, so it shows little. "
                "Check with a real input too."
            )
    return notes
