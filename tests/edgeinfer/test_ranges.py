"""One bundle takes every size in its range, through each of its interfaces."""

import subprocess

import numpy as np
import onnx
import pytest

import edgeinfer
from edgeinfer._served_model import RunnerEngine
from edgeinfer.checking.reference.noise import split_mix
from edgeinfer.core.errors import InputError
from edgeinfer.core.manifest import read_manifest
from tests.support.batched import text_model

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3) - 5


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranged")
    body = """dense = MatMul(x, w) y = Mul(dense, scale) places = NonZero(scale)
              normal = RandomNormal<shape=[4001], mean=3.0, scale=2.0>()
              uniform = RandomUniform<shape=[4001], low=-1.0, high=3.0>()
              like = RandomNormalLike(y) chance = Sigmoid(x) coins = Bernoulli<dtype=7>(chance)"""
    outputs = "y places normal uniform like coins"
    model = text_model("float[length,4] x, float[length,1] scale", body, outputs, w=WEIGHTS)
    onnx.save(model, folder / "net.onnx")
    return edgeinfer.build(folder / "net.onnx", bundle=folder / "net", shapes={"x": "0..40x4"})


def inputs(length, scales=None):
    x = np.arange(4 * length, dtype=np.float32).reshape(length, 4) - 6
    return {"x": x, "scale": np.full((length if scales is None else scales, 1), 2, np.float32)}


@pytest.fixture(params=["in this process", "in the runner"])
def model(request, bundle):
    with edgeinfer.load(bundle, threads=2) as model:
        if request.param == "in the runner":
            model._engine = RunnerEngine(bundle, read_manifest(bundle), 2)
        yield model


def test_outputs_have_their_true_shapes(model):
    for length in (40, 0, 7, 1):
        given = inputs(length)
        np.testing.assert_array_equal(model(given)["y"], 2 * given["x"] @ WEIGHTS, strict=True)


def test_a_size_from_data_is_true_too(model):
    given = inputs(4) | {"scale": np.array([[0], [2], [0], [-1]], np.float32)}
    assert model(given)["places"].tolist() == [[1, 3], [0, 0]]


def test_a_seed_restarts_the_noise(model):
    def draw():
        return model(inputs(3))["like"].tobytes()

    first, second = draw(), draw()
    model.set_seed(2**63 + 5)
    assert len({first, second, draw()}) == 3
    model.set_seed(0)
    assert (draw(), draw()) == (first, second)


def test_noise_has_its_distribution(bundle):
    with edgeinfer.load(bundle) as model:
        drawn = [model(inputs(0)) for _ in range(10)]
    normal, uniform = (np.concatenate([d[name] for d in drawn]) for name in ("normal", "uniform"))
    # Of a normal distribution, these shares lie below -2, -1, 0, 1 and 2 deviations.
    shares = [0.0228, 0.1587, 0.5, 0.8413, 0.9772]
    assert [np.mean(normal < 3 + 2 * z) for z in range(-2, 3)] == pytest.approx(shares, abs=0.01)
    assert np.histogram(uniform, 4, (-1, 3))[0] / 40010 == pytest.approx([0.25] * 4, abs=0.01)
    for a, b in [(normal[1:], normal[:-1]), (normal, uniform), (normal[4001:], normal[:-4001])]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.02


def test_the_generator_is_split_mix():
    assert split_mix(0, np.arange(2)).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_verify_checks_both_ends_with_the_same_noise(bundle):
    parity = edgeinfer.verify(bundle, layers=True).details["parity"]
    assert parity["passed"]
    assert {0, 40} < {sizes["length"] for sizes in parity["sizes_checked"]}


def test_a_refused_size_leaves_the_model_usable(model):
    with pytest.raises(InputError, match=r"0\.\.40x4.*41x4"):
        model(inputs(41))
    with pytest.raises(InputError, match=r"'scale' has length 4 .* length = 5"):
        model(inputs(5, scales=4))
    assert model(inputs(3))["y"].shape == (3, 3)


PROGRAM = """
#include <cstdio>
#include <vector>

#include "net.hpp"

int main(int, char** words) {
  using namespace edgeinfer::net;
  Weights weights;
  Context context;
  if (!weights.load(words[1]).ok() || !context.create(weights).ok()) return 1;
  const std::vector<float> x(8, 1), scale{0, 2};
  const void* inputs[] = {x.data(), scale.data()};
  std::vector<std::vector<double>> room(NET_OUTPUT_COUNT);
  void* outputs[NET_OUTPUT_COUNT] = {};
  const auto show = [&](Status status) { std::printf("%d ", status.code()); };
  show(context.run(inputs, outputs));
  show(context.set_shapes({{41, 4}, {41, 1}}));
  show(context.set_shapes({{2, 4}, {3, 1}}));
  show(context.set_shapes({{2, 4}, {2}}));
  show(context.run(inputs, outputs));
  show(context.set_shapes({{2, 4}, {2, 1}}));
  for (int index = 0; index < NET_OUTPUT_COUNT; ++index) {
    room[index].resize(context.output(index)->elements);
    outputs[index] = room[index].data();
  }
  show(context.run(inputs, outputs));
  for (const edgeinfer_tensor* output : {context.output(0), context.output(1)}) {
    std::printf("%dx%d ", int(output->shape[0]), int(output->shape[1]));
  }
}
"""


def test_from_cpp(bundle, tmp_path):
    (tmp_path / "main.cpp").write_text(PROGRAM)
    command = ["g++", "-std=c++17", "-I", bundle / "include", "main.cpp", *bundle.glob("lib/*.a")]
    subprocess.run([*command, "-pthread", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main", bundle / "weights.bin"], text=True)
    refused = "18"  # EDGEINFER_ERROR_SHAPE
    assert printed.split() == [*[refused] * 5, "0", "0", "2x3", "2x1"]
