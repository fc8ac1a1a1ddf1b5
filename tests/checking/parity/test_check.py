import numpy as np
import pytest

from edgeinfer.checking.parity import Limits, check_parity
from edgeinfer.checking.parity.compare import compare
from edgeinfer.checking.parity.layers import judge_layers
from edgeinfer.checking.parity.ties import Selection, is_tie
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import LayerInfo, TensorInfo
from tests.support.compiled import compile_model, onnxruntime_outputs
from tests.support.measured import classifier, detector, here, make_bundle, parse, with_weight


def check(folder, source, reference=None, **options):
    with here(make_bundle(folder / "bundle", source, reference)) as staged:
        return check_parity(staged, **options)


def test_every_layer_of_a_right_model_is_compared_and_passes(tmp_path):
    result = check(tmp_path, classifier, layers=True)
    assert result.passed and result.first_bad_layer is None
    assert result.reference.startswith("ONNX Runtime") and result.inputs == "seeded"
    assert all(layer.tensors for layer in result.layers)
    compared = {tensor.name for layer in result.layers for tensor in layer.tensors}
    assert compared >= {"a", "b", "joined", "logits"}


@pytest.mark.parametrize(
    ("weight", "layer"),
    [("w1", "first_node"), ("w2", "second_node"), ("w3", "third_node"), ("w4", "logits_node")],
)
def test_parity_fails_at_the_layer_that_differs(tmp_path, weight, layer):
    result = check(tmp_path, classifier, with_weight(classifier(), weight, lambda w: w * 1.01))
    assert not result.passed
    assert result.first_bad_layer == layer
    assert layer in result.summary


def test_parity_fails_at_a_layer_that_was_compiled_wrong(tmp_path):
    wrong = compile_model(with_weight(classifier(), "w2", lambda w: w.transpose(0, 1, 3, 2)))
    result = check(tmp_path, wrong, classifier())
    assert [layer.passed for layer in result.layers[:2]] == [True, False]
    assert (result.passed, result.first_bad_layer) == (False, "second_node")


def test_a_jump_within_budget_is_named_and_passes(tmp_path):
    reference = with_weight(classifier(), "w2", lambda w: w * 1.00004)
    result = check(tmp_path, classifier, reference, layers=True)
    assert (result.passed, result.first_bad_layer) == (True, "second_node")
    assert "suspect" in result.summary


def test_a_jump_is_measured_from_the_layers_own_inputs():
    def layer(name, source):
        def tensors(each):
            return (TensorInfo(name=each, shape=(1,), dtype="float32"),)

        return LayerInfo.model_construct(
            name=name, operator="", inputs=tensors(source), outputs=tensors(name)
        )

    errors = {"a": 8e-6, "b": 3e-5, "c": 1e-7, "d": 3e-5}
    layers = [layer("a", "x"), layer("b", "a"), layer("c", "x"), layer("d", "c")]
    compared = [[compare(n, np.array([1 + e]), np.array([1.0]))] for n, e in errors.items()]
    assert [each.name for each in judge_layers(layers, compared, {"x": 0}) if each.jumped] == ["d"]


def test_a_loose_tolerance_does_not_excuse_the_top_class(tmp_path):
    blank = {"image": np.zeros((1, 3, 12, 12))}
    reference = with_weight(classifier(), "bias", lambda bias: bias + (np.arange(10) == 3) * 5e-7)
    result = check(tmp_path, classifier, reference, inputs=blank, limits=Limits(tolerance=0.5))
    assert not result.passed
    assert "top class 0 where the reference has 3" in result.summary


def test_a_dump_keeps_the_input_and_both_sides(tmp_path):
    image = np.random.default_rng(1).normal(size=(1, 3, 12, 12)).astype(np.float32)
    reference = with_weight(classifier(), "bias", lambda bias: bias + 1)
    check(tmp_path, classifier, reference, inputs={"image": image}, dump=tmp_path / "dump")
    given, device, expected = (
        dict(np.load(tmp_path / "dump" / f"{name}.npz"))
        for name in ("inputs", "device", "reference")
    )
    logits = onnxruntime_outputs(classifier(), {"image": image})["logits"]
    np.testing.assert_array_equal(given["image"], image)
    np.testing.assert_allclose(device["logits"], logits, atol=1e-5)
    np.testing.assert_allclose(expected["logits"], logits + 1, atol=1e-5)
    assert device["b"].shape == expected["b"].shape == (1, 32, 12, 12)


def scene():
    """Boxes 5 and 6 tie for first place."""
    what = np.linspace(0, 0.9, 40).reshape(1, 1, 40)
    what[..., 5:7] = 1
    return {"where": np.random.default_rng(0).uniform(size=(1, 4, 40)), "what": what}


def biased(index, amount):
    return with_weight(detector(), "bias", lambda bias: bias + (np.arange(40) == index) * amount)


def test_a_score_wrong_by_a_hundredth_fails_beside_boxes_up_to_640(tmp_path):
    result = check(tmp_path, detector, biased(0, 0.01), inputs=scene())
    assert [output.passed for output in result.outputs] == [False, True]
    assert result.max_abs_error == pytest.approx(0.01, rel=1e-3)
    assert result.first_bad_layer == "scores_node"


def test_a_tie_broken_the_other_way_passes_with_all_that_follows_from_it(tmp_path):
    result = check(tmp_path, detector, biased(6, 1e-6), inputs=scene())
    assert result.passed
    assert "'ranks' breaks a tie" in result.notes[0]


def test_another_order_that_is_no_tie_fails(tmp_path):
    result = check(tmp_path, detector, biased(6, 0.01), inputs=scene())
    assert not result.outputs[1].passed and not result.notes


@pytest.mark.parametrize(
    ("right", "chosen", "tied"),
    [
        ([0], [1], True),
        ([0], [2], False),
        ([0], [-3], False),
        ([0], [3], False),
        ([[0, 1]], [[1, 0]], True),
        ([[0, 1]], [[0, 0]], False),
    ],
)
def test_what_counts_as_a_tie(right, chosen, tied):
    expected = {"x": np.array([[2, 2, 1]], np.float32), "i": np.array(right)}
    assert is_tie(Selection("x", "i", -1), np.array(chosen), expected, 1e-4) == tied


def test_layers_that_only_drop_an_axis_are_compared_and_may_tie(tmp_path):
    model = parse(
        """net (float[1, 3, 8] x) => (int32[1, 8] classes, float[1, 4, 6] line) {
            scores = Add(x, bias)
            best = ArgMax<axis = 1, keepdims = 0>(scores)
            classes = Cast<to = 6>(best)
            line = Conv(x, w)
        }""",
        bias=np.zeros((3, 1), np.float32),
        w=np.random.default_rng(0).normal(size=(4, 3, 3)).astype(np.float32),
    )
    x = np.random.default_rng(1).normal(size=(1, 3, 8))
    x[0, :, 2] = 1
    reference = with_weight(model, "bias", lambda bias: bias + np.array([[0], [1e-6], [0]]))
    with here(make_bundle(tmp_path, compile_model(model), reference)) as staged:
        unasked = check_parity(staged, inputs={"x": x})
    assert unasked.passed and "'best' breaks a tie" in unasked.notes[0]
    assert all(layer.tensors for layer in unasked.layers)


def test_shapes_cut_and_layout_are_honoured(tmp_path):
    model = parse(
        """net (float[1, 2, H, W] x, float[1] unused) => (float[1] y) {
            scaled = Mul(x, gains)
            y = my.Unknown(scaled, unused)
        }""",
        gains=np.float32([[[2]], [[3]]]),
    )
    options = {"shapes": {"x": (1, 2, 3, 5)}, "cut_at": ["scaled"], "input_layout": "nhwc"}
    bundle = make_bundle(tmp_path, compile_model(model, **options), model, options=options)
    with here(bundle) as staged:
        assert staged.manifest.inputs[0].shape == (1, 3, 5, 2)
        result = check_parity(staged, layers=True)
    assert result.passed and result.reference.startswith("ONNX Runtime")
    assert [output.name for output in result.outputs] == ["scaled"]


def test_a_reference_that_shows_nothing_is_pointed_out(tmp_path):
    result = check(tmp_path, classifier, inputs={"image": np.zeros((1, 3, 12, 12))})
    assert result.passed and "shows little" in result.notes[0]


def test_a_bundle_without_its_reference_is_explained(tmp_path):
    (make_bundle(tmp_path, classifier) / "reference" / "model.onnx").unlink()
    with here(tmp_path) as staged, pytest.raises(UsageError, match="nothing to compare with"):
        check_parity(staged)
