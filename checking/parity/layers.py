"""Parity layer by layer, to find where an error comes in."""

from collections.abc import Mapping, Sequence

from edgeinfer.checking.parity.result import LayerParity, TensorParity
from edgeinfer.core.manifest import LayerInfo

_JUMP_FACTOR = 10
_JUMP_FLOOR = 1e-5


def judge_layers(
    layers: Sequence[LayerInfo], compared: Sequence[list[TensorParity]], exact: Mapping[str, object]
) -> list[LayerParity]:
    """`compared` has each layer's tensors; `exact` names those that both sides were given."""
    known = dict.fromkeys(exact, 0.0)
    largest_so_far = 0.0
    results = []
    for index, (layer, tensors) in enumerate(zip(layers, compared, strict=True)):
        # An input that no layer wrote is a view of an earlier tensor; which one is not recorded.
        inherited = max((known.get(i.name, largest_so_far) for i in layer.inputs), default=0.0)
        error = max((tensor.relative_error for tensor in tensors), default=inherited)
        known |= {info.name: inherited for info in layer.outputs}
        known |= {tensor.name: tensor.relative_error for tensor in tensors}
        largest_so_far = max(largest_so_far, error)
        results.append(
            LayerParity(
                index=index,
                name=layer.name,
                operator=layer.operator,
                tensors=tensors,
                jumped=error > _JUMP_FLOOR and error >= _JUMP_FACTOR * inherited,
            )
        )
    return results
