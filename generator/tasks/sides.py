"""Which sides a picture may have, for an input with a range."""

import numpy as np

from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator import ops
from edgeinfer.generator.graph import Graph, is_a
from edgeinfer.generator.symbolic import Symbol, evaluate, symbols_of, varies

_LARGEST_MULTIPLE = 256


def with_multiple(preprocessing: Preprocessing, graph: Graph) -> Preprocessing:
    """Unless it is given: the least number whose multiples all suit the model as sides."""
    picture = graph.inputs[0]
    is_last = preprocessing.picture_shape(picture.info).channels_last
    lengths = [n for n in (picture.shape[1:3] if is_last else picture.shape[2:]) if varies(n)]
    if len(set(lengths)) < len(lengths):
        raise UsageError(
            f"The height and width of {picture.name!r} are one size, so it cannot keep a frame's "
            "proportions. Give --shape one size, or export it with a name for each axis."
        )
    if not lengths or preprocessing.multiple:
        return preprocessing
    sides = symbols_of(*lengths)
    gaps = {
        own - assumed
        for node in graph.nodes
        if is_a(node, ops.Assume)
        for own, assumed in zip(node.input(0).shape, node.output.shape, strict=True)
        if set(symbols_of(own - assumed)) <= set(sides)
    }
    for multiple in range(1, _LARGEST_MULTIPLE + 1):
        choices = [_multiples(side, multiple) for side in sides]
        grid = dict(zip(sides, np.ix_(*choices), strict=True))
        if all(map(len, choices)) and not any(np.any(evaluate(gap, grid)) for gap in gaps):
            return preprocessing.model_copy(update={"multiple": multiple})
    raise UsageError(
        f"No step between the sides of {picture.name!r} suits the model. Give --shape one size, "
        "or a range whose ends the model's strides divide."
    )


def _multiples(side: Symbol, multiple: int) -> list[int]:
    return [n for n in range(multiple, side.most + 1, multiple) if n >= side.least]
