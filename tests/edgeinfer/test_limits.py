"""Small models that ask for too much are refused by a build that has 2 GB of address space."""

import json
import os
import sys

import onnx
import pytest

from tests.support.batched import text_model
from tests.support.compiled import check_call

# One process for all the models, since starting Python takes longer than refusing one.
BUILD_EACH = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
from click.testing import CliRunner
from edgeinfer._cli import cli
results = {}
for name in sys.argv[1:]:
    result = CliRunner().invoke(cli, ["build", f"{name}.onnx", "--target", "portable"])
    results[name] = result.exit_code, result.output
print(json.dumps(results))
"""

ONES = "w = ConstantOfShape<value = float[1] {1}>(shape) "
LOCAL = '<domain: "local", opset_import: ["": 20, "local": 1]>'


def numbered(text, separator=" "):
    return separator.join(text.replace("#", str(number)) for number in range(100))


def summed(body, inputs="float[1] x", first="", **weights):
    return text_model(inputs, f"{first} {numbered(body)} y = Sum({numbered('t#', ',')})", **weights)


def called_often():
    bulk = "x" * 1_000_000
    functions = f'{LOCAL} F0(a) => (b) {{ ["{bulk}"] b = Neg(a) }}' + "".join(
        f"{LOCAL} F{i + 1}(a) => (b) {{ h = local.F{i}(a) b = local.F{i}(h) }}" for i in range(14)
    )
    return text_model("float[2] x", "y = local.F14(x)", functions=functions)


def folded(body, shape):
    return text_model("float[1] x", f"{ONES} {body} y = Add(x, c)", shape=shape)


MODELS = {
    "tensor": (
        "for one tensor",
        text_model("float[1,1] x", "y = Expand(x, s)", s=[10**5, 10**6]),
    ),
    "inputs": (
        "inputs take 100.00 GiB",
        summed("t# = Neg(x#)", numbered("float[268435456] x#", ",")),
    ),
    "outputs": (
        "outputs take 100.00 GiB",
        text_model("float[1] x", numbered("y# = Expand(x, s)"), numbered("y#"), s=[1 << 28]),
    ),
    "arena": ("intermediate tensors", summed("e# = Expand(x, s) t# = Softmax(e#)", s=[1 << 28])),
    "window": (
        "working memory",
        text_model(
            "float[1,3,4,4] x",
            f"{ONES} y = Conv<pads = {[8_000_000] * 4}, strides = {[8_000_000] * 2}>(x, w)",
            shape=[16, 3, 3, 3],
        ),
    ),
    "constants": (
        "folded constants",
        summed("w# = ConstantOfShape(s) t# = Add(x, w#)", s=[1 << 28]),
    ),
    "shared weight": (
        "as laid out",
        summed("t# = MatMul(x, w)", "float[1,4096] x", ONES, shape=[4096, 4096]),
    ),
    "padded weight": (
        "as laid out",
        text_model("float[1,70000000] x", f"{ONES} y = MatMul(x, w)", shape=[70_000_000, 1]),
    ),
    "pad": ("source positions", text_model("float[1] x", "y = Pad(x, p)", p=[0, 200_000_000])),
    "pads": ("as laid out", summed("t# = Pad(x, p)", p=[0, 16_000_000])),
    "resizes": ("as laid out", summed('t# = Resize<mode = "linear">(x, "", s)', s=[8e6])),
    "folded product": ("steps", folded("c = MatMul(w, w)", [6000, 6000])),
    "folded filter": (
        "steps",
        folded("c = Conv<pads = [500,500,500,500]>(w, w)", [1, 1, 999, 999]),
    ),
    "folded pool": (
        "steps",
        folded("c = MaxPool<kernel_shape = [999,999]>(w)", [1, 1, 2000, 2000]),
    ),
    "calls": ("steps", called_often()),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (_, model) in MODELS.items():
        onnx.save(model, folder / f"{name}.onnx")
    # OpenBLAS reserves address space for each core.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", BUILD_EACH, *MODELS]
    return json.loads(check_call(command, cwd=folder, env=environment, timeout=300))


@pytest.mark.parametrize("name", MODELS)
def test_the_limit_is_named(results, name):
    status, message = results[name]
    assert status == 2, message
    assert MODELS[name][0] in message
    assert "over the limit" in message
