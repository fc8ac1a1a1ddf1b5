"""One model with every operator that takes a size from its data, on inputs that vary too."""

import numpy as np

from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.options import PlanOptions
from edgeinfer.generator.pipeline import compile_graph
from edgeinfer.profiles import load_profile
from tests.support.batched import text_model

SHAPES = {"x": (2, (0, 30), 4)}
BOUNDS = {"steps": 40}

_BODY = """
    mask = Greater(scores, zero)  places = NonZero(mask)  rows = Transpose(places)
    picked = GatherND(scores, rows)  [twice] doubled = Add(picked, picked)
    again = NonZero(mask)  same_rows = Transpose(again)
    assigned = ScatterND(scores, same_rows, doubled)

    kept = NonMaxSuppression(x, scores, five, overlap, zero)
    centred = NonMaxSuppression<center_point_box=1>(x, scores, per_class, overlap)
    untouched = NonMaxSuppression(x, scores, five)

    first = Gather(x, nought)  best = ReduceMax<keepdims=0>(scores, outer)
    is_good = Greater(best, zero)  good = Compress<axis=0>(first, is_good)
    good_scores = Compress(best, is_good)
    batch = Unsqueeze(good, start)  batch_scores = Unsqueeze(good_scores, outer)
    nested = NonMaxSuppression(batch, batch_scores, per_class, overlap)

    early = Neg(first)  flipped = Transpose(early)  late = Relu(best)
    is_late = Greater(late, overlap)  some = Compress<axis=1>(flipped, is_late)
    joined = Concat<axis=1>(flipped, some)

    counts = Cast<to=7>(is_good)  count = ReduceSum<keepdims=0>(counts)
    down = Range(count, nought, back)  [steps] up = Range(zero, end, overlap)
    length = Shape(up)  filled = ConstantOfShape(length)
"""
_OUTPUTS = "places assigned kept centred untouched good nested joined down up filled"


def finding_model():
    inputs = "float[2,count,4] x, float[2,3,count] scores, int64[1] per_class, float end"
    numbers = {"zero": 0.0, "overlap": 0.5, "nought": 0, "back": -2}
    return text_model(inputs, _BODY, _OUTPUTS, five=[5], start=[0], outer=[0, 1], **numbers)


def finding_program(target="native", **options):
    graph = import_model(finding_model(), shapes=SHAPES, bounds=BOUNDS)
    return compile_graph(graph, load_profile(target), PlanOptions(**options))


def feeds_for(count, share):
    """About `share` of the scores are positive. Some are equal, and many boxes overlap."""
    random = np.random.default_rng(count)
    boxes = np.array([0, 0, 4, 4]) + random.normal(size=(2, count, 4)) * [1, 1, 2, 2]
    scores = random.integers(1, 20, (2, 3, count)) / 20 + share - 1
    return {
        "x": boxes.astype(np.float32),
        "scores": scores.astype(np.float32),
        "per_class": np.array([count // 2]),
        "end": np.array(share * 21 - 1, np.float32),
    }
