"""Checks that the precision options suit a model, and quantises it if they ask for that."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from onnx import ModelProto

from edgeinfer._bundle.float_layers import read_float_layers, write_float_layers
from edgeinfer._bundle.request import BuildRequest
from edgeinfer._data.folders import sample_files, samples_digest
from edgeinfer._data.samples import read_samples
from edgeinfer._settings.build_options import BuildOptions
from edgeinfer.checking.calibration import Recipe, quantise_model
from edgeinfer.checking.calibration.quantiser import Quantiser
from edgeinfer.checking.calibration.search import FloatLayerSearch, OutputJudge
from edgeinfer.checking.calibration.streams import with_settled_branches, with_state
from edgeinfer.checking.parity.noise import db_text
from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import SILENT, Advance, Progress
from edgeinfer.core.suggestions import did_you_mean
from edgeinfer.generator import ops
from edgeinfer.generator.frontend.formats import Model
from edgeinfer.generator.frontend.order import node_name
from edgeinfer.generator.graph import Array, Graph, all_nodes, is_a, name_matches
from edgeinfer.generator.view import channels_last

# The latest result, by all that went into it: tuning, or a deploy to several targets, builds one
# model many times.
_latest: dict[str, ModelProto] = {}


def check_precision(model: Model, graph: Graph, options: BuildOptions) -> None:
    """`model` is the user's, and `graph` what was imported of it."""
    dynamic = ("MatMulInteger", "ConvInteger")
    if any(
        is_a(node, ops.Quantize, ops.DynamicQuantize)
        or ops.is_dynamic(node)
        or node.origins[0].op_type in dynamic
        for node in all_nodes(graph)
    ):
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
    _nodes_named(
        model if isinstance(model, ModelProto) else ModelProto(), graph, options.keep_float
    )


def _node_names(model: ModelProto, graph: Graph) -> set[str]:
    names = {node_name(node) for node in model.graph.node}
    return names.union(origin.name for node in all_nodes(graph) for origin in node.origins)


def _nodes_named(model: ModelProto, graph: Graph, patterns: tuple[str, ...]) -> list[str]:
    known, nodes = _node_names(model, graph), set()
    for name in patterns:
        if not (matches := [each for each in known if name_matches(name, each)]):
            writer = next((node for node in model.graph.node if name in node.output), None)
            hint = (
                f" That is a tensor; the node {node_name(writer)!r} writes it."
                if writer
                else did_you_mean(name, known) or " `edgeinfer inspect` lists the layers."
            )
            raise UsageError(f"--keep-float names {name!r}, and the model has no such node.{hint}")
        nodes.update(matches)
    return sorted(nodes)


def calibrated(
    model: ModelProto,
    graph: Graph,
    request: BuildRequest,
    preprocessing: Preprocessing | None,
    progress: Progress,
) -> ModelProto:
    options = request.options
    assert options.calibration is not None
    samples = partial(_samples, model, graph, options, preprocessing, progress=progress)
    recipe = Recipe(options.calibration_method, options.bias_correction, options.bounds)
    kept = _nodes_named(model, graph, options.keep_float)
    if any(node.op_type == "If" for node in model.graph.node):
        with samples(progress=SILENT) as stream:
            model = with_settled_branches(model, graph, next(stream), kept)
    limit, record = options.min_output_snr_db, request.float_layers_path
    if limit and record:
        searched = read_float_layers(record)
        if searched is None or not _node_names(model, graph).issuperset(searched):
            quantiser = Quantiser(model, graph.inputs, graph.outputs, kept, recipe)
            with samples() as stream:
                search = FloatLayerSearch(quantiser, stream, kept)
            searched = search.cheapest(limit, progress)
            write_float_layers(searched, record)
        kept += searched
    key = repr(
        [
            hashlib.sha256(model.SerializeToString()).digest(),
            samples_digest(options.calibration),
            (graph.inputs, graph.outputs, kept, recipe, limit, options.input_layout, preprocessing),
            options.state,
        ]
    )
    if key in _latest:
        return _latest[key]
    _latest.clear()
    judge = OutputJudge()
    with samples() as stream:
        drawn = judge.drawing_from(stream) if limit else stream
        result = quantise_model(model, graph.inputs, graph.outputs, drawn, kept, recipe)
    if limit and record:
        judge.expect(Oracle(model), [tensor.name for tensor in graph.outputs])
        ratio = judge.snr_db(result)
        text = (
            f"With the layers in {request.portable(record)} in float, the outputs have "
            f"{db_text(ratio)} on the calibration samples"
        )
        if round(ratio, 1) < round(limit, 1):
            progress.warn(f"{text}, which is under the limit. Delete that file to search again.")
        else:
            progress.note(f"{text}.")
    _latest[key] = result
    return result


@contextmanager
def _samples(
    model: ModelProto,
    graph: Graph,
    options: BuildOptions,
    preprocessing: Preprocessing | None,
    progress: Progress,
) -> Iterator[Iterator[dict[str, Array]]]:
    assert options.calibration is not None
    files = sample_files(options.calibration)
    given = [tensor for tensor in graph.inputs if tensor not in graph.state]
    nhwc = [t.name for t in given if options.input_layout == "nhwc" and len(t.shape) == 4]
    inputs = [
        replace(t, model_axes=channels_last(4)).info if t.name in nhwc else t.info for t in given
    ]

    def samples(advance: Advance) -> Iterator[dict[str, Array]]:
        for path in files:
            for sample in read_samples(path, inputs, preprocessing):
                yield sample | {name: sample[name].transpose(0, 3, 1, 2).copy() for name in nhwc}
            advance(_size(path))

    title = f"Calibrating on {len(files):,} file{'s' if len(files) > 1 else ''}"
    with progress.step(title, sum(map(_size, files))) as advance:
        yield with_state(model, graph, samples(advance))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
