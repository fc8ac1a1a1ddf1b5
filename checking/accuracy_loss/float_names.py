"""Finds the float model's tensor for each of a quantised model's."""

from collections import Counter, defaultdict

from onnx import ModelProto, NodeProto

from edgeinfer.checking.reference.quantised import quantiser_of
from edgeinfer.checking.reference.structure import input_names, writers
from edgeinfer.generator.quantise.float_names import recorded_float_names

# What ONNX Runtime's quantiser adds to a tensor's name.
_SUFFIXES = (
    "_QuantizeLinear_Output",
    "_QuantizeLinear_Input",
    "_DequantizeLinear_Output",
    "_quantized",
)


def float_names(model: ModelProto, float_model: ModelProto) -> dict[str, str]:
    known = {*writers(float_model.graph), *input_names(float_model)}
    recorded = recorded_float_names(model)
    if recorded is None:
        return _guessed(model, float_model, known)
    names = {name: name for name in known} | recorded
    return {name: original for name, original in names.items() if original in known}


def _guessed(model: ModelProto, float_model: ModelProto, known: set[str]) -> dict[str, str]:
    """For a model that came quantised, and for the bundles of edgeinfer 0.1.0."""
    written_by = writers(model.graph)
    # The tensors that hold the same values on the other side of a conversion.
    converted = defaultdict(list)
    for node in model.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            converted[node.output[0]].append(node.input[0])
            converted[node.input[0]].append(node.output[0])
    namesakes = {}
    for name in (*written_by, *input_names(model)):
        candidates = (*map(name.removesuffix, _SUFFIXES), *converted[name])
        if namesake := next((each for each in candidates if each in known), None):
            namesakes[name] = namesake
    # A QLinear node's range may stand for the Relu after it, while its result keeps its name.
    kept = {namesakes.get(node.output[0]) for node in _clamps(model)}
    readers = Counter(name for node in float_model.graph.node for name in node.input)
    clamped = {
        node.input[0]: node.output[0]
        for node in _clamps(float_model)
        if node.output[0] not in kept and readers[node.input[0]] == 1
    }
    return {
        name: clamped.get(namesake, namesake) if quantiser_of(name, written_by) else namesake
        for name, namesake in namesakes.items()
    }


def _clamps(model: ModelProto) -> list[NodeProto]:
    return [node for node in model.graph.node if node.op_type in ("Relu", "Clip")]
