"""From a request to the model, its graph and its program."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from onnx import ModelProto

from edgeinfer._bundle.precision import calibrated, check_precision
from edgeinfer._bundle.request import BuildRequest
from edgeinfer._settings.build_options import BuildOptions
from edgeinfer.core.arrays import reading_arrays
from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.suggestions import suggest
from edgeinfer.generator.float_remainder import float_remainder
from edgeinfer.generator.frontend.builtin import builtin_model
from edgeinfer.generator.frontend.formats import Model, load_any_model
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.frontend.tflite.importer import import_tflite
from edgeinfer.generator.frontend.tflite.model import TfliteModel
from edgeinfer.generator.frontend.values import with_values
from edgeinfer.generator.graph import Graph
from edgeinfer.generator.pipeline import Observer, compile_graph, optimisations
from edgeinfer.generator.program import Program
from edgeinfer.generator.tasks.metadata import Metadata, exported_shapes, onnx_metadata
from edgeinfer.generator.tasks.task import Stated, Task, settle_task
from edgeinfer.generator.tasks.tflite import tflite_metadata


@dataclass(frozen=True)
class LoadedModel:
    model: Model
    random_weights: bool
    # From the settings or a built-in model. They go before the file's own `metadata`.
    preprocessing: Preprocessing | None
    labels: tuple[str, ...]
    metadata: Metadata = field(default_factory=Metadata)
    # The original, if `model` is the result of calibrating it.
    float_model: ModelProto | None = None

    def task(
        self, graph: Graph, request: BuildRequest, progress: Progress = SILENT
    ) -> tuple[Preprocessing | None, Task | None]:
        """The preprocessing and the task to compile in. `graph` is as it was imported."""
        options = request.options
        stated = Stated(options.task, options.decoding, self.preprocessing, self.labels)
        return settle_task(graph, stated, self.metadata, progress)


def load_source(request: BuildRequest, progress: Progress = SILENT) -> LoadedModel:
    """The model that the device is to compute."""
    loaded, options = _load(request, progress), request.options
    if options.values:
        loaded = replace(loaded, model=_with_values(loaded.model, options))
    if options.calibration is None:
        return loaded
    if isinstance(loaded.model, TfliteModel):
        raise UsageError(
            "--calibration is for ONNX models. Quantise a TFLite model as you convert it, and "
            "build that file with no precision options."
        )
    graph = import_graph(loaded.model, request, progress)
    check_precision(loaded.model, graph, options)
    preprocessing, _ = loaded.task(graph, request)
    model = calibrated(loaded.model, graph, request, preprocessing, progress)
    return replace(loaded, model=model, float_model=loaded.model)


def _with_values(model: Model, options: BuildOptions) -> ModelProto:
    if isinstance(model, TfliteModel):
        raise UsageError("--value is for ONNX models. Make the input a constant as you convert it.")
    arrays = {}
    for name, value in options.values.items():
        if name in options.shapes:
            raise UsageError(f"Input {name!r} has both a --value and a --shape. Leave one out.")
        if isinstance(value, str):
            with reading_arrays(Path(value)):
                arrays[name] = np.array(np.lib.format.open_memmap(value, "r"))
            continue
        try:
            arrays[name] = np.array(value)
        except ValueError:
            raise UsageError(f"The value of {name!r} has lists of different lengths.") from None
    return with_values(model, arrays)


def _load(request: BuildRequest, progress: Progress) -> LoadedModel:
    options, labels = request.options, request.labels()
    known = optimisations()
    for name in options.disable:
        if name not in known:
            raise UsageError(f"Cannot disable {name!r}. {suggest(name, known, 'Optimisations')}")
    if isinstance(request.source, Path):
        model = load_any_model(request.source)
        metadata = (
            tflite_metadata(model) if isinstance(model, TfliteModel) else onnx_metadata(model)
        )
        return LoadedModel(model, False, options.preprocessing, labels or (), metadata)
    builtin = builtin_model(
        request.source,
        weights=options.weights,
        random_seed=request.random_seed,
        shapes=options.fixed_shapes("a built-in model"),
        progress=progress,
    )
    return LoadedModel(
        builtin.model,
        builtin.random_weights,
        options.preprocessing or builtin.preprocessing,
        labels or builtin.labels,
    )


def import_graph(model: Model, request: BuildRequest, progress: Progress = SILENT) -> Graph:
    options = request.options
    if isinstance(model, TfliteModel):
        if options.input_layout == "nhwc":
            raise UsageError(
                "A TFLite model's inputs keep the order of axes that the file has. Leave "
                "--input-layout out."
            )
        if options.bounds:
            raise UsageError("--bound is for ONNX models. A TFLite model's sizes are all fixed.")
        if options.state:
            raise UsageError(
                "--state is for ONNX models. Pass the state from call to call yourself."
            )
        return import_tflite(
            model,
            shapes=options.fixed_shapes("a TFLite model"),
            cut_at=options.cut_at,
            progress=progress,
        )
    shapes = options.pins or exported_shapes(model, progress)
    return import_model(
        model,
        shapes=shapes,
        bounds=options.bounds,
        cut_at=options.cut_at,
        state=options.state,
        progress=progress,
    )


def plan_model(
    model: Model,
    request: BuildRequest,
    progress: Progress = SILENT,
    observe: Observer | None = None,
) -> Program:
    with progress.step(f"Planning {request.name} for {request.profile.name}"):
        graph = import_graph(model, request, progress)
        if request.options.calibration is None:
            check_precision(model, graph, request.options)
        program = compile_graph(graph, request.profile, request.plan_options(), observe)
    for warning in dict.fromkeys(graph.warnings):
        progress.warn(warning)
    if remainder := float_remainder(graph, program, request.plan_options()):
        progress.note(remainder)
    return program
