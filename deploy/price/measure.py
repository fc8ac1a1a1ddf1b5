"""Runs the device and the float model on the same inputs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from random import Random

from edgeinfer.core.errors import EdgeinferError, UsageError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.inference import Inference, infer, infer_many
from edgeinfer.deploy.parity.check import ParityRun
from edgeinfer.deploy.parity.expected import reference_model
from edgeinfer.deploy.preflight import dump_bytes, tensor_bytes
from edgeinfer.deploy.price.counterparts import Counterparts
from edgeinfer.deploy.price.float_model import FloatModel
from edgeinfer.deploy.price.layers import LayerTally
from edgeinfer.deploy.price.outputs import OutputTally
from edgeinfer.deploy.price.request import DataSet, PriceRequest
from edgeinfer.deploy.price.result import Price
from edgeinfer.deploy.staging import Staged
from edgeinfer.generator.frontend.load import load_model
from edgeinfer.generator.graph import Array

# The most that goes to or comes from a device at once, which its disk must have room for.
_TRIP_BYTES = 32_000_000
_MOST_LAYER_SAMPLES = 4

Inputs = Mapping[str, Array]


def measure_price(
    staged: Staged, parity: ParityRun, request: PriceRequest, progress: Progress = SILENT
) -> Price | None:
    """None for fp32, unless something was asked. What goes wrong is a note and never an error."""
    manifest = staged.manifest
    if manifest.precision == "fp32" and request == PriceRequest():
        return None
    price = Price(precision=manifest.precision, float_model=None)
    price.kept_float = list(manifest.options.get("keep_float") or ())
    if not parity.result.passed:
        price.notes.append("Parity failed, so these figures show the fault as well.")
    try:
        with progress.step(f"Comparing {manifest.model} on {staged.device.name} with float"):
            _measure(price, staged, parity, request)
    except EdgeinferError as error:
        price.notes.append(f"The price could not be measured in full: {error}")
    return price


def _measure(price: Price, staged: Staged, parity: ParityRun, request: PriceRequest) -> None:
    manifest = staged.manifest
    model = reference_model(staged.bundle)
    kept = staged.bundle / "reference" / "float.onnx"
    price.came_quantised = manifest.precision == "int8" and not kept.is_file()
    original = None
    if request.float_model:
        original = FloatModel(*request.float_model, manifest)
    elif kept.is_file():
        original = FloatModel("reference/float.onnx", load_model(kept), manifest)
    elif not price.came_quantised:
        original = FloatModel("reference/model.onnx", model, manifest)
    else:
        price.notes.append(
            "The model came quantised, so its distance from float is unknown. Name the original "
            "with --float-model, or with float_model in the parity settings."
        )
    price.float_model = original.name if original else None
    names = Counterparts(model, original.model if original else model)
    outputs = OutputTally(manifest, original, names)
    runs: Iterable[tuple[Inputs, Inference]] = [(parity.inputs, parity.inference)]
    if request.data:
        price.data = str(request.data.folder)
        drawn = _run_data(staged, request.data, outputs, price.notes)
        runs = ((inputs, infer(staged, inputs, layers=True)) for inputs in drawn)
    elif original:
        outputs.add(parity.inputs, parity.inference.outputs)
        if parity.result.inputs == "seeded":
            price.notes.append(
                "Seeded noise is unlike real inputs, so these figures may be far from yours. "
                "Measure with --data DIR, or with data in the parity settings."
            )
    outputs.fill(price)
    # Where parity did without the layers, so does this.
    if original and parity.inference.layers:
        layers = LayerTally(manifest, original, names)
        for inputs, inference in runs:
            layers.add(inputs, inference)
        layers.fill(price)


def _run_data(staged: Staged, data: DataSet, tally: OutputTally, notes: list[str]) -> list[Inputs]:
    """Returns a few samples for the layers, drawn evenly from all, and the same each time."""
    per_trip = max(1, _TRIP_BYTES // max(1, tensor_bytes(staged.manifest)))
    few = min(max(1, _TRIP_BYTES // max(1, dump_bytes(staged.manifest))), _MOST_LAYER_SAMPLES)
    random = Random(0)
    drawn: list[Inputs] = []
    notes += data.notes
    samples = enumerate(_samples(data, notes))
    while trip := list(islice(samples, per_trip)):
        results = infer_many(staged, [inputs for _, (inputs, _) in trip])
        for (number, (inputs, truth)), outputs in zip(trip, results, strict=True):
            tally.add(inputs, outputs, truth)
            if number < few:
                drawn.append(inputs)
            elif (place := random.randint(0, number)) < few:
                drawn[place] = inputs
    return drawn


def _samples(data: DataSet, notes: list[str]) -> Iterator[tuple[Inputs, int | None]]:
    """Each with its true class. One bad file among thousands is left out, and noted."""
    problems = []
    for path in data.files:
        try:
            for inputs in data.read(path):
                yield inputs, data.classes.get(path)
        except UsageError as error:
            problems.append(str(error))
    if problems:
        notes.append(f"Could not use {len(problems)} of {len(data.files)} files. {problems[0]}")
