"""Runs both sides of a parity check and gives the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeinfer.checking.parity.expected import Expected
from edgeinfer.checking.parity.limits import BY_LAYER, Limits
from edgeinfer.checking.parity.result import LayerParity, ParityResult
from edgeinfer.checking.parity.rules import apply_rule
from edgeinfer.checking.parity.winograd import winograd_notes
from edgeinfer.checking.reference.samples import fresh_state
from edgeinfer.checking.runner import Inference, Runner
from edgeinfer.core.arrays import write_npz
from edgeinfer.core.binding.inputs import conform_all
from edgeinfer.core.errors import DeviceError
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.sizes import is_first, sizes_text, sizes_to_check
from edgeinfer.generator.frontend.order import node_name
from edgeinfer.generator.graph import Array


@dataclass(frozen=True)
class ParityRun:
    """The verdict, and the tensors behind it, which are dear to fetch again."""

    result: ParityResult
    inputs: Mapping[str, Array]
    inference: Inference
    # For each output, which of its values were concatenated from which tensor.
    parts: Mapping[str, Array | None]


def check_parity(runner: Runner, **arguments: Any) -> ParityResult:
    """The verdict of `run_parity`."""
    return run_parity(runner, **arguments).result


def run_parity(
    runner: Runner,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    limits: Limits | None = None,
    layers: bool | None = None,
    fresh: bool = False,
    dump: Path | None = None,
    progress: Progress = SILENT,
) -> ParityRun:
    """A mismatch is a result and not an error. Inputs that are not given are seeded.

    When the outputs disagree, the layers are compared unasked, to name the first bad one. So they
    always are where the rule is about layers, and by default in fp16, to find overflows.

    Where sizes vary and no input settles them, several are checked, and the result is the worst.

    The state is one more input and output. It is seeded too, unless the check is `fresh`: of a new
    context's first inference. Given inputs are checked both ways.
    """
    runner = runner.with_state_as_tensors() if runner.manifest.state else runner
    manifest = runner.manifest
    limits = limits or Limits()
    given = conform_all(inputs or {}, manifest.inputs)
    layers = manifest.precision == "fp16" if layers is None else layers
    layers = layers or dump is not None or manifest.precision in BY_LAYER
    choices = _choices(manifest, given, fresh)
    worst: ParityRun | None = None
    checked = []
    # The greatest comes last, so that a dump has it unless another has failed.
    for sizes, state in reversed(choices):
        run = _run_at(runner, sizes, given, state, limits, layers, dump, progress)
        run.result.sizes = sizes
        checked += [sizes] * (sizes not in checked)
        if (
            worst is None
            or not run.result.passed
            or dump
            or _budget_used(run) >= _budget_used(worst)
        ):
            worst = run
        if not run.result.passed:
            break
    assert worst is not None
    worst.result.sizes_checked = checked if manifest.sample_sizes else []
    return worst


def _choices(
    manifest: Manifest, given: Mapping[str, Array], fresh: bool
) -> list[tuple[dict[str, int], dict[str, Array]]]:
    """The sizes of each check, and its state unless that is seeded."""
    choices = sizes_to_check(manifest, {name: value.shape for name, value in given.items()})
    for size in manifest.sizes:
        if (steering := size.steered_by) and steering.input in given:
            taken = steering.size_for(given[steering.input].item())
            agreeing = [each for each in choices if each[size.name] == taken]
            choices = agreeing or [each | {size.name: taken} for each in choices[:1]]
    seeded: list[tuple[dict[str, int], dict[str, Array]]] = [(sizes, {}) for sizes in choices]
    if not manifest.state or not (given or fresh):
        return seeded
    first = next((each for each in choices if is_first(manifest, each)), None)
    if first is None:
        return seeded
    state = fresh_state((each.input for each in manifest.state), first)
    is_empty = not any(value.size for value in state.values())
    others = [each for each in seeded if not fresh and not (is_empty and each[0] == first)]
    return [(first, state), *others]


def _budget_used(run: ParityRun) -> float:
    return max(output.budget_used for output in run.result.outputs)


def _run_at(
    runner: Runner,
    sizes: Mapping[str, int],
    given: Mapping[str, Array],
    state: Mapping[str, Array],
    limits: Limits,
    layers: bool,
    dump: Path | None,
    progress: Progress,
) -> ParityRun:
    manifest = runner.manifest
    title = f"Checking {manifest.model}'s parity on {runner.device_name}"
    with progress.step(title + (f" at {sizes_text(sizes)}" if sizes else "")):
        expected = Expected(runner.bundle, manifest, {**state, **given}, sizes)
        inference = runner.infer(expected.inputs, layers=layers)
        result = _judge(manifest, inference, expected, limits, given)
    if not result.passed and not inference.layers:
        first = inference
        try:
            with progress.step("Comparing layer by layer"):
                inference = runner.infer(expected.inputs, layers=True)
        except DeviceError as error:
            result.notes.append(f"The layers could not be compared: {error}")
        else:
            again = _judge(manifest, inference, expected, limits, given)
            # A device that is right every other time is broken.
            if again.passed and not _same_outputs(first, inference):
                result.notes.append(
                    "A second run passed, so the device does not repeat its results."
                )
            else:
                result = again
    if dump is not None:
        actual = inference.tensors()
        write_npz(dump / "inputs.npz", expected.inputs)
        write_npz(dump / "device.npz", actual)
        write_npz(dump / "reference.npz", {n: v for n, v in expected.values.items() if n in actual})
    parts = {name: expected.parts(name) for name in inference.outputs}
    return ParityRun(result, expected.inputs, inference, parts)


def _same_outputs(first: Inference, second: Inference) -> bool:
    return all(
        np.array_equal(value, second.outputs[name], equal_nan=True)
        for name, value in first.outputs.items()
    )


def _judge(
    manifest: Manifest,
    inference: Inference,
    expected: Expected,
    limits: Limits,
    given: Mapping[str, Array],
) -> ParityResult:
    outputs, layers = apply_rule(manifest, inference, expected, limits)
    first_bad = next((each for each in layers if each.jumped or not each.passed), None)
    known = {*given, *(each.input.name for each in manifest.state)}
    seeded = [info.name for info in manifest.inputs if info.name not in known]
    return ParityResult(
        passed=all(output.passed for output in outputs) and all(layer.passed for layer in layers),
        max_abs_error=max(output.max_abs_error for output in outputs),
        precision=manifest.precision,
        **dict(limits),
        reference=expected.oracle.engine,
        inputs="given" if not seeded else "given and seeded" if given else "seeded",
        outputs=outputs,
        layers=layers,
        first_bad_layer=first_bad.name if first_bad else None,
        keep_float=_half_nodes(first_bad, manifest, expected) if first_bad else [],
        notes=_notes(manifest, inference, expected, layers),
    )


def _half_nodes(bad: LayerParity, manifest: Manifest, expected: Expected) -> list[str]:
    """The ONNX nodes of the fp16 layer that is `bad`, or else of the last one before it."""
    names = set(map(node_name, expected.oracle.model.graph.node))
    for layer in reversed(manifest.layers[: bad.index + 1]):
        if layer.precision == "fp16":
            kept = manifest.options.get("keep_float") or ()
            return list(dict.fromkeys([*kept, *(name for name in layer.nodes if name in names)]))
    return []


def _notes(
    manifest: Manifest, inference: Inference, expected: Expected, layers: list[LayerParity]
) -> list[str]:
    notes = expected.tie_notes()
    notes += winograd_notes(manifest, expected.inputs | inference.tensors(), layers)
    for name in inference.outputs:
        value = expected.values[name]
        if value.size > 1 and (np.isnan(value).all() or (value == value.flat[0]).all()):
            notes.append(
                f"All of {name!r} is {value.flat[0]} in the reference, so it shows little. "
                "Check with a real input too."
            )
    if manifest.precision == "fp16" and not layers:
        notes.append("Only the outputs were compared, so an overflow that they hide went unseen.")
    # Those of a branch that was not taken wrote nothing.
    ran = [layer for layer in layers if inference.layers[layer.index]]
    unnamed = [layer.name for layer in ran if not layer.tensors]
    if manifest.precision in BY_LAYER and unnamed:
        shown = ", ".join(map(repr, list(dict.fromkeys(unnamed))[:3]))
        notes.append(
            f"{len(unnamed)} of {len(ran)} layers, such as {shown}, write no tensor that the "
            "model has. Each was checked as one with the layers that read its result."
        )
    return notes
