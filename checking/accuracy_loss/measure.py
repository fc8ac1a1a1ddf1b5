"""Runs the device and the float model on the same inputs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from random import Random

from onnx import ModelProto

from edgeinfer.checking.accuracy_loss.counterparts import Counterparts
from edgeinfer.checking.accuracy_loss.detections import DetectionTally
from edgeinfer.checking.accuracy_loss.float_model import FloatModel
from edgeinfer.checking.accuracy_loss.layers import HALF_THE_POWER_DB, LayerTally
from edgeinfer.checking.accuracy_loss.outputs import OutputTally
from edgeinfer.checking.accuracy_loss.request import AccuracyLossRequest, DataSet
from edgeinfer.checking.accuracy_loss.result import AccuracyLoss
from edgeinfer.checking.calibration.search import OutputJudge
from edgeinfer.checking.parity.check import ParityRun
from edgeinfer.checking.parity.expected import reference_model
from edgeinfer.checking.reference.litert import oracle_for
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.checking.reference.samples import with_fresh_state
from edgeinfer.checking.runner import Inference, Runner
from edgeinfer.core.errors import EdgeinferError, UsageError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.tensor_file import dump_bytes, tensor_bytes
from edgeinfer.generator.frontend.load import load_model
from edgeinfer.generator.frontend.tflite.model import TfliteModel
from edgeinfer.generator.graph import Array

# The most that goes to or comes from a device at once, which its disk must have room for.
_TRIP_BYTES = 32_000_000
_MOST_LAYER_SAMPLES = 4

Inputs = Mapping[str, Array]


def measure_accuracy_loss(
    runner: Runner, parity: ParityRun, request: AccuracyLossRequest, progress: Progress = SILENT
) -> AccuracyLoss | None:
    """None for fp32, unless something was asked. What goes wrong is a note and never an error."""
    runner = runner.with_state_as_tensors() if runner.manifest.state else runner
    manifest = runner.manifest
    if manifest.precision == "fp32" and request == AccuracyLossRequest():
        return None
    loss = AccuracyLoss(precision=manifest.precision, float_model=None)
    loss.kept_float = list(manifest.options.get("keep_float") or ())
    if not parity.result.passed:
        loss.notes.append("Parity failed, so these figures show the fault as well.")
    try:
        with progress.step(f"Comparing {manifest.model} on {runner.device_name} with float"):
            _measure(loss, runner, parity, request)
    except EdgeinferError as error:
        loss.notes.append(f"The accuracy loss could not be measured in full: {error}")
    return loss


def _measure(
    loss: AccuracyLoss, runner: Runner, parity: ParityRun, request: AccuracyLossRequest
) -> None:
    manifest = runner.manifest
    model = reference_model(runner.bundle)
    kept = runner.bundle / "reference" / "float.onnx"
    loss.came_quantised = manifest.precision == "int8" and not kept.is_file()
    original = None
    if request.float_model:
        original = FloatModel(*request.float_model, manifest, model)
    elif kept.is_file():
        original = FloatModel("reference/float.onnx", load_model(kept), manifest)
    elif not loss.came_quantised:
        suffix = "tflite" if isinstance(model, TfliteModel) else "onnx"
        original = FloatModel(f"reference/model.{suffix}", model, manifest)
    else:
        loss.notes.append(
            "The model came quantised, so its distance from float is unknown. Name the original "
            "with --float-model, or with float_model in the parity settings."
        )
    loss.float_model = original.name if original else None
    outline = oracle_for(model).model
    names = Counterparts(outline, original.model if original else outline)
    outputs = OutputTally(manifest, original, names)
    drawn: list[Inputs] = [parity.inputs]
    runs: Iterable[Inference] = [parity.inference]
    if request.data:
        loss.data = str(request.data.folder)
        drawn = _run_data(runner, request.data, outputs, loss)
        runs = (runner.infer(inputs, layers=True) for inputs in drawn)
    elif original:
        outputs.add(parity.inputs, parity.inference.outputs)
        if parity.result.inputs == "seeded":
            loss.notes.append(
                "Seeded noise is unlike real inputs, so these figures may be far from yours. "
                "Measure with --data DIR, or with data in the parity settings."
            )
    outputs.fill(loss)
    # Where parity did without the layers, so does this.
    if original and parity.inference.layers:
        layers = LayerTally(manifest, original, names)
        for inputs, inference in zip(drawn, runs, strict=True):
            layers.add(inputs, inference)
        layers.fill(loss)
    if original and kept.is_file() and not request.float_model:
        ratio = (
            _candidates_snr_db(outline, original, drawn) if original.sorted_outputs else loss.snr_db
        )
        if ratio is not None and 0 < (wanted := round(ratio + HALF_THE_POWER_DB)) < 100:
            loss.next_snr_db = wanted


def _candidates_snr_db(model: ModelProto, original: FloatModel, samples: list[Inputs]) -> float:
    """What a build would measure for a model with sorted outputs."""
    judge = OutputJudge(map(original.feeds, samples))
    judge.expect(Oracle(original.model), [value.name for value in model.graph.output])
    return judge.snr_db(model)


def _run_data(
    runner: Runner, data: DataSet, tally: OutputTally, loss: AccuracyLoss
) -> list[Inputs]:
    """Returns a few samples for the layers, drawn evenly from all, and the same each time."""
    per_trip = max(1, _TRIP_BYTES // max(1, tensor_bytes(runner.manifest)))
    few = min(max(1, _TRIP_BYTES // max(1, dump_bytes(runner.manifest))), _MOST_LAYER_SAMPLES)
    random = Random(0)
    drawn: list[Inputs] = []
    loss.notes += data.notes
    detections = DetectionTally(runner, data) if data.picture_size else None
    read = _samples(data, loss.notes)
    samples = enumerate((with_fresh_state(inputs, runner.manifest), path) for inputs, path in read)
    while trip := list(islice(samples, per_trip)):
        results = runner.infer_many([inputs for _, (inputs, _) in trip])
        expected = []
        for (number, (inputs, path)), outputs in zip(trip, results, strict=True):
            if right := tally.add(inputs, outputs, data.classes.get(path)):
                expected.append(right)
            if number < few:
                drawn.append(inputs)
            elif (place := random.randint(0, number)) < few:
                drawn[place] = inputs
        if detections:
            detections.add([path for _, (_, path) in trip], results, expected)
    if detections:
        detections.fill(loss)
    return drawn


def _samples(data: DataSet, notes: list[str]) -> Iterator[tuple[Inputs, Path]]:
    """Each with its file. One bad file among thousands is left out, and noted."""
    problems = []
    for path in data.files:
        try:
            for inputs in data.read(path):
                yield inputs, path
        except UsageError as error:
            problems.append(str(error))
    if problems:
        notes.append(f"Could not use {len(problems)} of {len(data.files)} files. {problems[0]}")
