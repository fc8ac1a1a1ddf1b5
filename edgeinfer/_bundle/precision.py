"""Checks that the precision options suit a model, and quantises it if they ask for that."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from edgeinfer._data.folders import sample_files, samples_digest
from edgeinfer._data.samples import read_samples
from edgeinfer._settings.build_options import BuildOptions
from edgeinfer.checking.calibration import quantise_model
from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import Advance, Progress
from edgeinfer.core.suggestions import did_you_mean
from edgeinfer.generator import ops
from edgeinfer.generator.frontend.formats import Model
from edgeinfer.generator.frontend.order import node_name
from edgeinfer.generator.graph import Array, Graph, is_a
from edgeinfer.generator.view import channels_last

# The latest result, by all that went into it: tuning, or a deploy to several targets, builds one
# model many times.
_latest: dict[str, ModelProto] = {}


def check_precision(model: Model, graph: Graph, options: BuildOptions) -> None:
    """`model` is the user's, and `graph` what was imported of it."""
    dynamic = ("MatMulInteger", "ConvInteger")
    if any(is_a(n, ops.Quantize) or n.origins[0].op_type in dynamic for n in graph.nodes):
        unsuited = {
            f"--precision {options.precision}": options.precision.startswith("fp16"),
            "--calibration": options.calibration,
            "--keep-float": options.keep_float,
            "--accumulate kahan": options.accumulate == "kahan",
        }
        if flag := next((flag for flag, is_given in unsuited.items() if is_given), None):
            raise UsageError(
                f"{flag} is for float models, and this one is quantised already. Leave the "
                "option out, or build from the float original."
            )
    elif options.precision == "int8" and not isinstance(model, ModelProto):
        raise UsageError("This TFLite model computes in float. For int8, convert it as that.")
    elif options.precision == "int8" and not options.calibration:
        raise UsageError(
            "The model computes in float, and int8 needs to know the range of each layer's values. "
            "Add --calibration DIR, a folder of pictures or arrays like those that it will see."
        )
    _check_node_names(
        model if isinstance(model, ModelProto) else ModelProto(), graph, options.keep_float
    )


def _check_node_names(model: ModelProto, graph: Graph, names: tuple[str, ...]) -> None:
    known = {node_name(node) for node in model.graph.node}
    known.update(origin.name for node in graph.nodes for origin in node.origins)
    for name in names:
        if name not in known:
            writer = next((node for node in model.graph.node if name in node.output), None)
            hint = (
                f" That is a tensor; the node {node_name(writer)!r} writes it."
                if writer
                else did_you_mean(name, known) or " `edgeinfer inspect` lists the layers."
            )
            raise UsageError(f"--keep-float names {name!r}, and the model has no such node.{hint}")


def calibrated(
    model: ModelProto,
    graph: Graph,
    options: BuildOptions,
    preprocessing: Preprocessing | None,
    progress: Progress,
) -> ModelProto:
    assert options.calibration is not None
    files = sample_files(options.calibration)
    key = repr(
        [
            hashlib.sha256(model.SerializeToString()).digest(),
            samples_digest(options.calibration),
            (graph.inputs, graph.outputs, options.keep_float, options.input_layout, preprocessing),
        ]
    )
    if (result := _latest.get(key)) is None:
        _latest.clear()
        result = _latest[key] = _calibrate(model, graph, files, options, preprocessing, progress)
    return result


def _calibrate(
    model: ModelProto,
    graph: Graph,
    files: list[Path],
    options: BuildOptions,
    preprocessing: Preprocessing | None,
    progress: Progress,
) -> ModelProto:
    nhwc = [t.name for t in graph.inputs if options.input_layout == "nhwc" and len(t.shape) == 4]
    inputs = [
        replace(t, model_axes=channels_last(4)).info if t.name in nhwc else t.info
        for t in graph.inputs
    ]

    def samples(advance: Advance) -> Iterator[dict[str, Array]]:
        for path in files:
            for sample in read_samples(path, inputs, preprocessing):
                yield sample | {name: sample[name].transpose(0, 3, 1, 2).copy() for name in nhwc}
            advance(_size(path))

    title = f"Calibrating on {len(files):,} file{'s' if len(files) > 1 else ''}"
    with progress.step(title, sum(map(_size, files))) as advance:
        return quantise_model(
            model, graph.inputs, graph.outputs, samples(advance), options.keep_float
        )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
