"""Finds the ONNX tensors that layers store with extra axes of length one, under other names.

A 1-D convolution runs as a 2-D one, and a reduction keeps its axes; dropping them takes no layer.
"""

import re
from collections import Counter
from collections.abc import Sequence

from onnx import GraphProto

from edgeinfer.core.manifest import LayerInfo
from edgeinfer.generator.frontend.order import node_name

_OPERATORS = re.compile(r"Conv|ConvTranspose|\w*Pool|ArgMax|ArgMin|Reduce\w+")


def squeezed_names(layers: Sequence[LayerInfo], graph: GraphProto) -> dict[str, str]:
    """From the generator's name to the ONNX one."""
    uses = Counter(map(node_name, graph.node))
    last_layer = {node: layer for layer in layers for node in layer.nodes if uses[node] == 1}
    names = {}
    for node in graph.node:
        layer = last_layer.get(node_name(node))
        if layer and _OPERATORS.fullmatch(node.op_type) and len(layer.outputs) == 1:
            stored = layer.outputs[0].name
            if stored.startswith(f"{node_name(node)}#"):
                names[stored] = node.output[0]
    return names
