"""One-operator models, in either memory layout, and the targets that their tests run on."""

import numpy as np
import pytest

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend.importer import import_model
from tests.support.batched import text_model, with_feeds

_SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("x86-avx2", "portable")]
# The conformance sample runs each operator on Arm, so most cases leave that to the slow tests.
TARGETS = ["native", pytest.param("pi-cm4", marks=pytest.mark.slow), *_SLOW]
# For results that depend on the instruction set.
TARGETS_WITH_ARM = ["native", "pi-cm4", *_SLOW]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def declare(name, shape, dtype="float"):
    return f"{dtype}[{','.join(map(str, shape))}] {name}"


def case(shape, body, outputs="y", *, dtype="float", last=False, feeds=(), more="", **options):
    """`body` reads x, which with `last` lies in memory with its channels last."""
    inputs = declare("x", shape, dtype)
    if last:
        rank = len(shape)
        inputs = declare("stored", (shape[0], *shape[2:], shape[1]), dtype)
        body = f"x = Transpose<perm={[0, rank - 1, *range(1, rank - 1)]}>(stored) {body}"
    inputs = ", ".join(filter(None, [inputs, more]))
    return with_feeds(text_model(inputs, body, outputs, **options), **dict(feeds))


def labelled(cases):
    """Names each case by what it computes."""
    return {
        f"{index} {'+'.join(node.op_type for node in model.graph.node)}": (model, feeds)
        for index, (model, feeds) in enumerate(cases)
    }


def refusal(shape, body, outputs="y", **options):
    with pytest.raises(ModelError) as raised:
        import_model(text_model(declare("x", shape), body, outputs, **options))
    return " ".join(str(raised.value).split())
