"""Small models written in ONNX's text form, and many of them compiled as one program."""

import numpy as np
import onnx

from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.graph import Graph
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.pipeline import compile_graph
from edgeinfer.profiles import load_profile
from tests.support.compiled import assert_close, compile_program, onnxruntime_outputs


def text_model(inputs, body, outputs="y", *, opset=20, functions="", **weights):
    """`outputs` are names, whose types are left open."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} net ({inputs}) => () {{ {body} }} {functions}")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    for name, value in weights.items():
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model


def plan_together(cases, target="native", **options):
    """One program for all (model, feeds) cases, and its feeds. Names begin with `INDEX:`.

    A model may be a graph already.
    """
    graphs, feeds = [], {}
    for index, (model, given) in enumerate(cases):
        graphs.append(model if isinstance(model, Graph) else import_model(model))
        feeds |= {f"{index}:{tensor.name}": given[tensor.name] for tensor in graphs[-1].inputs}
    return plan_graphs(graphs, target, **options), feeds


def plan_graphs(graphs, target, **options):
    whole = Graph([], [], [])
    for index, graph in enumerate(graphs):
        computed = (tensor for node in graph.nodes for tensor in node.outputs)
        for tensor in {*graph.inputs, *graph.outputs, *computed}:
            tensor.name = f"{index}:{tensor.name}"
        whole.inputs += graph.inputs
        whole.outputs += graph.outputs
        whole.nodes += graph.nodes
        whole.state |= graph.state
    profile = load_profile(target) if isinstance(target, str) else target
    return compile_graph(whole, profile, PlanOptions(**options))


def run_together(cases, target="native", threads=(1, 3), **options):
    """Each (model, feeds) case's outputs by name, which must not depend on the thread count."""
    program, feeds = plan_together(cases, target, **options)
    compiled = compile_program(program)
    first, *others = (compiled.run(feeds, threads=count) for count in threads)
    for other in others:
        for name, values in first.items():
            assert other[name].tobytes() == values.tobytes(), f"{name} depends on the thread count"
    return [
        {output.name: first[f"{index}:{output.name}"] for output in model.graph.output}
        for index, (model, _) in enumerate(cases)
    ]


def with_feeds(model, **given):
    """The case of `model` on the given inputs, and on seeded ones for the rest."""
    random = np.random.default_rng(0)
    for tensor in import_model(model).inputs:
        drawn = random.normal(size=tensor.shape) * (1 if tensor.dtype.kind == "f" else 40)
        drawn = drawn > 0 if tensor.dtype == bool else drawn
        drawn = np.abs(drawn) if tensor.dtype.kind == "u" else drawn
        given[tensor.name] = np.asarray(given.get(tensor.name, drawn)).astype(tensor.dtype)
    return model, given


def assert_all_match_onnxruntime(cases, target="native", **options):
    """`cases` maps a label to a model and its feeds."""
    results = run_together(cases.values(), target, **options)
    for (label, (model, feeds)), actual in zip(cases.items(), results, strict=True):
        for name, expected in onnxruntime_outputs(model, feeds).items():
            assert_close(actual[name], expected, f"{label}: {name}")
