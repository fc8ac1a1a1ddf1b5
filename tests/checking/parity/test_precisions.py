"""The int8 and fp16 rules."""

import copy

import numpy as np
import pytest
from onnx import numpy_helper

from edgeinfer.checking.parity import Limits, check_parity
from edgeinfer.checking.parity.compare import compare_half
from edgeinfer.deploy.staging import Staged
from tests.support.compiled import compile_model
from tests.support.measured import classifier, here, make_bundle, parse, with_weight
from tests.support.small_classifier import int8_bundle, qdq, qlinear, samples

INPUTS = {"image": samples(1)[0]}
FORMS = [qdq, pytest.param(qlinear, marks=pytest.mark.slow)]


def verdict(bundle, **arguments):
    with here(bundle) as staged:
        return check_parity(staged, **arguments)


@pytest.mark.parametrize("form", FORMS)
def test_any_stored_value_made_wrong_fails_at_its_layer(tmp_path, monkeypatch, form):
    with here(int8_bundle(tmp_path, form)) as staged:
        right = check_parity(staged, inputs=INPUTS, layers=False)
        assert right.passed, right.summary
        honest = staged.infer(INPUTS, layers=True)

        def spoilt(layer, name, steps):
            inference = copy.deepcopy(honest)
            value = (inference.outputs if layer is None else inference.layers[layer])[name]
            if value.dtype.kind == "f":
                value.flat[1] += 3e-4 * np.abs(value).max()
            else:
                value.flat[1] = int(value.flat[1]) + (steps if value.flat[1] < 100 else -steps)
            monkeypatch.setattr(Staged, "infer", lambda *_, **__: inference)
            return check_parity(staged, inputs=INPUTS)

        stored = [(layer.index, tensor) for layer in right.layers for tensor in layer.tensors]
        assert {tensor.steps is None for _, tensor in stored} == {True, False}
        for index, tensor in stored:
            result = spoilt(index, tensor.name, 2 + (tensor.steps or 0))
            assert not result.passed, tensor.name
            assert next(each.index for each in result.layers if not each.passed) == index
        assert not spoilt(None, "logits", 2).outputs[0].passed


@pytest.mark.parametrize(
    ("steps", "allowed", "failed"), [(0.9, 1, []), (2, 1, ["coarse_node"]), (2, 3, [])]
)
def test_a_layer_that_is_off_fails_alone(tmp_path, steps, allowed, failed):
    constants = {each.name: numpy_helper.to_array(each) for each in qdq().graph.initializer}
    shift = int(steps * constants["b_scale"].item() / constants["b2_quantized_scale"].item())
    reference = with_weight(qdq(), "b2_quantized", lambda bias: bias + shift)
    bundle = int8_bundle(tmp_path, qdq, reference)
    result = verdict(bundle, inputs=INPUTS, limits=Limits(max_steps=allowed))
    assert [layer.name for layer in result.layers if not layer.passed] == failed
    assert result.passed == (not failed) and all(output.passed for output in result.outputs)
    assert result.error_text == ("1 step" if steps < 1 else "2 steps")


def test_results_that_views_name_are_compared_and_other_bytes_are_exact(tmp_path):
    random = np.random.default_rng(0)
    model = parse(
        """net (float[1, 3, 4, 4] x) => (float[1, 2, 4, 4] p, float[1, 3, 4, 4] q,
                                         float[1, 4, 4, 20] turned, uint8[1, 3, 4, 4] whole) {
            p = Conv(x, w1)
            q = Conv(x, w2)
            wide = Conv(x, w3)
            last = Transpose<perm = [0, 2, 3, 1]>(wide)
            turned = Relu(last)
            size = Abs(x)
            few = Cast<to = 2>(size)
            whole = Add(few, nine)
        }""",
        **{
            f"w{number}": random.normal(size=(rows, 3, 1, 1)).astype(np.float32)
            for number, rows in enumerate((2, 3, 20), 1)
        },
        nine=np.uint8(9),
    )
    reference = with_weight(model, "nine", lambda nine: nine + 1)
    result = verdict(make_bundle(tmp_path, compile_model(model), reference, precision="int8"))
    assert all(layer.tensors for layer in result.layers)
    assert [output.name for output in result.outputs if not output.passed] == ["whole"]


@pytest.mark.parametrize(("noise", "passes"), [(0.0099, True), (0.0101, False)])
def test_fp16_needs_forty_decibels(noise, passes):
    expected = np.random.default_rng(0).normal(size=100).astype(np.float32)
    result = compare_half("y", expected * np.float32(1 + noise), expected, Limits())
    assert result.passed == passes
    assert result.snr_db == pytest.approx(-20 * np.log10(noise), abs=0.01)


def test_fp16_scores_are_not_hidden_by_boxes():
    expected = np.random.default_rng(0).uniform(size=(5, 40)).astype(np.float32)
    expected[:4] *= 640
    actual = expected * np.float32([[1], [1], [1], [1], [1.05]])
    assert compare_half("y", actual, expected, Limits()).passed
    result = compare_half("y", actual, expected, Limits(), np.zeros((5, 40), int))
    assert not result.passed and result.snr_db == pytest.approx(26, abs=0.5)


@pytest.mark.parametrize("lost", [np.nan, np.inf])
def test_fp16_calls_a_lost_value_an_overflow(lost):
    result = compare_half("y", np.float32([1, lost]), np.float32([1, 7e4]), Limits())
    assert not result.passed and "overflows fp16" in result.problem


def test_fp16_has_its_own_limit(tmp_path):
    reference = with_weight(classifier(), "w4", lambda w: w * 1.001)
    bundle = make_bundle(tmp_path, classifier, reference, precision="fp16")
    result = verdict(bundle)
    assert result.passed and result.layers and "60.0 dB" in result.summary
    strict = verdict(bundle, limits=Limits(min_snr_db=61))
    assert (strict.passed, strict.first_bad_layer) == (False, "logits_node")
    assert "overflow" in verdict(bundle, layers=False).notes[0]


def test_a_noisy_fp16_layer_is_pointed_out_and_a_lost_value_fails(tmp_path, monkeypatch):
    # The next layer undoes the doubling exactly, so the outputs agree.
    doubled = with_weight(classifier(), "w2", lambda w: w * 2)
    reference = with_weight(doubled, "w3", lambda w: w / 2)
    bundle = make_bundle(tmp_path, classifier, reference, precision="fp16")
    result = verdict(bundle)
    assert result.passed and "noisiest layer" in result.summary

    infer = Staged.infer

    def overflowing(*arguments, **options):
        inference = infer(*arguments, **options)
        inference.layers[0]["a"].flat[0] = np.nan
        return inference

    monkeypatch.setattr(Staged, "infer", overflowing)
    result = verdict(bundle)
    assert (result.passed, result.first_bad_layer) == (False, "first_node")
    assert "overflows fp16" in result.summary and result.outputs[0].passed


@pytest.mark.slow
def test_an_overflow_names_its_layer_and_the_way_out_works(tmp_path):
    loud = with_weight(classifier(), "w1", lambda w: w * 100)
    loud = with_weight(loud, "w2", lambda w: w * 1000)
    loud = with_weight(loud, "w3", lambda w: w / 1000)

    def built(name, keep_float):
        compiled = compile_model(loud, "pi-5", precision="fp16", keep_float=frozenset(keep_float))
        return verdict(make_bundle(tmp_path / name, compiled, loud, precision="fp16"))

    result = built("half", ())
    assert (result.passed, result.first_bad_layer) == (False, "second_node")
    assert "overflows fp16" in result.summary and 'keep_float = ["second_node"' in result.summary
    assert built("kept", [*result.keep_float, "third_node"]).passed
