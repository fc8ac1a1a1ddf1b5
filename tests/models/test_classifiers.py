"""The built-in models, compiled, against ONNX Runtime."""

import numpy as np
import pytest

from edgeinfer.generator.frontend.builtin import builtin_model
from tests.support.compiled import assert_matches_onnxruntime, compile_model, onnxruntime_outputs
from tests.support.trained import PHOTO_CLASSES, photo_feeds, trained


def slow(*targets):
    return [pytest.param(target, marks=pytest.mark.slow) for target in targets]


@pytest.mark.parametrize("target", slow("native", "x86-avx2", "pi-cm4", "orin-nx"))
def test_trained_resnet50_on_photos(target):
    builtin = trained("resnet50")
    compiled = compile_model(builtin.model, target)
    for photo, best in PHOTO_CLASSES.items():
        feeds = photo_feeds(builtin, photo)
        actual = compiled.run(feeds, threads=2)["logits"][0]
        expected = onnxruntime_outputs(builtin.model, feeds)["logits"][0]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)
        assert np.argsort(-actual)[:5].tolist() == np.argsort(-expected)[:5].tolist()
        assert actual.argmax() == best


@pytest.mark.parametrize("target", ["native", *slow("pi-cm4")])
def test_lenet5_probabilities(target):
    model = builtin_model("lenet5", random_seed=0).model
    compiled = compile_model(model, target)
    answers = []
    for pixels in np.random.default_rng(0).standard_normal((5, 1, 1, 28, 28), np.float32):
        answers.append(onnxruntime_outputs(model, {"input": pixels})["probabilities"])
        actual = compiled.run({"input": pixels})["probabilities"]
        np.testing.assert_allclose(actual, answers[-1], rtol=0, atol=1e-5)
    assert np.ptp(answers, axis=0).max() > 100 * 1e-5


@pytest.mark.parametrize("target", ["native", *slow("x86-avx2", "pi-cm4")])
@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2"])
def test_a_batch_at_an_odd_size(name, target):
    model = builtin_model(name, random_seed=0, shapes={"input": (2, 3, 75, 102)}).model
    assert_matches_onnxruntime(model, target=target)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["native", "orin-nx"])
def test_trained_resnet50_in_half_precision(target):
    builtin = trained("resnet50")
    compiled = compile_model(builtin.model, target, precision="fp16")
    assert sum(call.kernel.startswith("fp16 ") for call in compiled.program.calls) >= 49
    for photo, best in PHOTO_CLASSES.items():
        feeds = photo_feeds(builtin, photo)
        actual = compiled.run(feeds, threads=2)["logits"][0].astype(np.float64)
        expected = onnxruntime_outputs(builtin.model, feeds)["logits"][0].astype(np.float64)
        assert actual.argmax() == expected.argmax() == best
        assert actual @ expected >= 0.9999 * np.linalg.norm(actual) * np.linalg.norm(expected)
