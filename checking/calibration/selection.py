"""Which nodes to quantise: the layers with weights, and what carries bytes from one to the next.

All else stays in float. That covers whatever follows the last layers, such as a detector's
decoding, where boxes and scores would share one scale; and softmax, normalisations and attention,
which no chain of the operators below passes through.
"""

from dataclasses import dataclass

from onnx import NodeProto

from edgeinfer.checking.calibration.draft import Draft, attributes_of
from edgeinfer.checking.calibration.merge import is_layer
from edgeinfer.generator.graph import FLOAT

_MOVES = frozenset(
    {
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Slice",
        "Split",
        "Gather",
        "Resize",
        "DepthToSpace",
        "SpaceToDepth",
    }
)
_BLENDS = ("linear", "cubic")
_POOLS = frozenset({"MaxPool", "AveragePool", "GlobalAveragePool"})
# These are left between their neighbours' roundings, so that a run of them is one look-up table.
_POINTWISE = frozenset(
    """Abs Add BatchNormalization Celu Clip Div Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Max Min
    Mish Mul Neg Pow PRelu Relu Selu Sigmoid Softplus Softsign Sub Swish Tanh""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Selection:
    # Nodes, by name.
    quantised: list[str]
    # Those among them whose result only float nodes read, so that rounding it would gain nothing.
    unrounded: set[str]
    # Tensors that exist as floats anyway, which float nodes should read as they are.
    floats: set[str]


def select(draft: Draft) -> Selection:
    _keep_whole_layers(draft)
    layers = _layers(draft)
    # Bytes start again behind a node that is kept, or a whole residual stream would be float.
    carriers, passers = (names - draft.kept for names in _between_layers(draft, layers))
    layers -= draft.kept
    chosen, needed = set(layers), set[str]()
    for node in reversed(draft.nodes):
        is_link = node.name in carriers or node.name in passers
        if node.name in layers or (is_link and not needed.isdisjoint(node.output)):
            needed.update(draft.data_inputs(node))
            if node.name in carriers:
                chosen.add(node.name)
    unrounded = {n.name for n in draft.nodes if n.name in layers and n.output[0] not in needed}
    readers = draft.sole_readers()
    for node in draft.nodes:
        clamp = _clamp_after(draft, node, readers)
        if clamp is None or node.name not in chosen or node.name in unrounded:
            continue
        reader = readers.get(clamp.output[0])
        if reader and reader.op_type == "Concat":
            # It is rounded to the range of the whole, so saturation cannot stand in for the clamp.
            unrounded.add(node.name)
        else:
            # The quantiser drops it, and spends all steps on the range that it lets through.
            chosen.add(clamp.name)
    on_bytes = chosen | passers
    floats = needed.difference(*(node.output for node in draft.nodes if node.name in on_bytes))
    return Selection([node.name for node in draft.nodes if node.name in chosen], unrounded, floats)


def _keep_whole_layers(draft: Draft) -> None:
    readers = draft.sole_readers()
    for node in draft.nodes:
        if (clamp := _clamp_after(draft, node, readers)) and clamp.name in draft.kept:
            draft.kept.add(node.name)


def _clamp_after(draft: Draft, node: NodeProto, readers: dict[str, NodeProto]) -> NodeProto | None:
    """A Relu or Clip that saturation can stand in for. A quantised range always includes zero."""
    reader = readers.get(node.output[0])
    if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "Add") or reader is None:
        return None
    if reader.op_type not in ("Relu", "Clip") or draft.data_inputs(reader) != reader.input[:1]:
        return None
    bounds = (draft.constant(name) for name in (*reader.input[1:], "", "")[:2])
    low, high = (0 if bound is None else bound.item() for bound in bounds)
    return reader if low <= 0 <= high else None


def _layers(draft: Draft) -> set[str]:
    """But not a convolution of probabilities, which is how detectors take a distribution's mean."""
    probabilities: set[str] = set()
    layers = set()
    for node in draft.nodes:
        is_of_probabilities = not probabilities.isdisjoint(node.input[:1])
        if node.op_type == "Softmax" or (node.op_type in _MOVES and is_of_probabilities):
            probabilities.update(node.output)
        elif is_layer(draft, node) and not is_of_probabilities:
            layers.add(node.name)
    return layers


def _between_layers(draft: Draft, layers: set[str]) -> tuple[set[str], set[str]]:
    """Of the nodes fed by layers alone, those that can work on bytes and the pointwise ones."""
    carriers, passers = set(), set()
    # For each tensor that comes from layers, the 8-bit tensor that it is a pointwise function of.
    roots: dict[str, str] = {}
    for node in draft.nodes:
        inputs = draft.data_inputs(node)
        if node.name not in layers:
            if node.domain or not all(name in roots for name in inputs):
                continue
            sources = {roots[name] for name in inputs}
            if node.op_type in _POINTWISE and len(sources) == 1:
                passers.add(node.name)
                roots[node.output[0]] = sources.pop()
                continue
            # A gate, or a Resize that computes in float and is best rounded as its reader needs.
            blends = node.op_type == "Resize" and attributes_of(node).get("mode") in _BLENDS
            if node.op_type == "Mul" or blends:
                passers.add(node.name)
            elif _carries_bytes(draft, node):
                carriers.add(node.name)
            else:
                continue
        roots.update((name, name) for name in node.output)
    return carriers, passers


def _carries_bytes(draft: Draft, node: NodeProto) -> bool:
    if any(draft.tensors[name].dtype != FLOAT for name in node.output if name):
        return False
    inputs = draft.data_inputs(node)
    if node.op_type == "Concat":
        return set(inputs) == set(node.input)
    if node.op_type == "Add":
        return draft.tensors[inputs[0]].shape == draft.tensors[inputs[1]].shape
    if inputs != node.input[:1]:
        return False
    if node.op_type == "ReduceMean":
        x, y = draft.tensors[inputs[0]], draft.tensors[node.output[0]]
        return len(x.shape) == 4 and y.shape in (x.shape[:2], (*x.shape[:2], 1, 1))
    return node.op_type in _MOVES | _POOLS
