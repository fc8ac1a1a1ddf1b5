"""Small models, and bundles of them, for the tests of parity, benchmarks and their commands."""

import copy
import shutil
from contextlib import contextmanager
from functools import cache

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from edgeinfer.core.manifest import read_manifest
from edgeinfer.deploy.local import this_machine
from edgeinfer.deploy.staging import staged
from tests.support.compiled import compile_model


def parse(text, opset=17, **weights):
    """From ONNX's text syntax. A node is named after its first output, with "_node" added."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "my": 1]> {text}')
    for node in model.graph.node:
        node.name = f"{node.output[0]}_node"
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return model


def with_weight(model, name, change):
    model = copy.deepcopy(model)
    (stored,) = (each for each in model.graph.initializer if each.name == name)
    value = numpy_helper.to_array(stored)
    stored.CopyFrom(numpy_helper.from_array(change(value).astype(value.dtype), name))
    return model


@cache
def classifier():
    random = np.random.default_rng(0)

    def weight(*shape):
        return (random.normal(size=shape) * (2 / np.prod(shape[1:])) ** 0.5).astype(np.float32)

    return parse(
        """net (float[N, 3, 12, 12] image) => (float[N, 10] logits) {
            first = Conv<pads = [1, 1, 1, 1]>(image, w1)
            a = Relu(first)
            second = Conv<pads = [1, 1, 1, 1]>(a, w2)
            b = Relu(second)
            third = Conv(b, w3)
            joined = Add(third, a)
            pooled = GlobalAveragePool(joined)
            flat = Flatten(pooled)
            logits = Gemm<transB = 1>(flat, w4, bias)
        }""",
        w1=weight(32, 3, 3, 3),
        w2=weight(32, 32, 3, 3),
        w3=weight(32, 32, 1, 1),
        w4=weight(10, 32),
        bias=np.zeros(10, np.float32),
    )


@cache
def detector():
    """Boxes up to 640 beside scores up to 1, and the three best boxes."""
    return parse(
        """net (float[1, 4, 40] where, float[1, 1, 40] what)
            => (float[1, 5, 40] all, float[1, 4, 3] best) {
            boxes = Mul(where, side)
            scores = Add(what, bias)
            all = Concat<axis = 1>(boxes, scores)
            row = Reshape(scores, forty)
            top, ranks = TopK(row, three)
            best = Gather<axis = 2>(boxes, ranks)
        }""",
        side=np.float32(640),
        bias=np.zeros(40, np.float32),
        forty=[40],
        three=[3],
    )


@cache
def _compiled(make):
    return compile_model(make())


def make_bundle(directory, source, reference=None, **manifest_fields):
    """`source` is a Compiled, or one of the functions above. `reference` may differ from it."""
    compiled = _compiled(source) if callable(source) else source
    for name in ("bin", "reference"):
        (directory / name).mkdir(parents=True)
    for name in ("bin/runner", "weights.bin"):
        shutil.copy(compiled.directory / name, directory / name)
    manifest = compiled.manifest.model_copy(update=manifest_fields)
    (directory / "manifest.json").write_text(manifest.model_dump_json())
    onnx.save(reference or source(), directory / "reference" / "model.onnx")
    return directory


@contextmanager
def here(bundle):
    with this_machine(read_manifest(bundle)) as device, staged(device, bundle) as ready:
        yield ready
