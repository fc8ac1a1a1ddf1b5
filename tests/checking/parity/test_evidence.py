"""A right result passes where the reference is unsteady, and a wrong layer there still fails."""

from functools import cache

import numpy as np
import pytest

from edgeinfer.checking.parity import check_parity
from edgeinfer.checking.runner import Inference
from tests.support.compiled import compile_model
from tests.support.measured import here, make_bundle, parse, with_weight

RANDOM = np.random.default_rng(0)


@cache
def unsteady():
    """Norms of values far from zero, a TopK in no order, and a Conv that ONNX Runtime refuses."""
    return parse(
        """net (float[1, 4, 64] far, float[1, 1000] scores, float[1, 4, 9, 9] image)
            => (float[1, 4, 64] normed, float[1, 100] best, int64[1, 100] ranks,
                float[1, 100] doubled, float[1, 3, 5, 9] dilated) {
            normed = InstanceNormalization(far, gains, shifts)
            weighted = Mul(scores, factor)
            best, ranks = TopK<sorted = 0>(weighted, hundred)
            others, unused = TopK<sorted = 0, largest = 0>(weighted, hundred)
            doubled = Add(others, others)
            dilated = Conv<auto_pad = "SAME_UPPER", dilations = [2, 3], strides = [2, 1]>(image, w)
        }""",
        gains=np.ones(4, np.float32),
        shifts=np.zeros(4, np.float32),
        factor=np.float32(2),
        hundred=[100],
        w=RANDOM.normal(size=(3, 4, 2, 2)).astype(np.float32),
    )


FAR = {"far": np.round(RANDOM.normal(size=(1, 4, 64)) * 2) + 40000}


def check(folder, source, reference=None, **options):
    with here(make_bundle(folder / "bundle", source, reference)) as staged:
        return check_parity(staged, **options)


@pytest.mark.parametrize("layers", [False, True])
def test_a_right_result_passes_and_the_verdict_says_why(tmp_path, layers):
    result = check(tmp_path, unsteady, inputs=FAR, layers=layers)
    assert result.passed
    normed, *others = result.outputs
    assert normed.budget_used > 1 and "against float64" in normed.evidence
    assert normed.evidence in result.summary
    assert all(each.budget_used < 1 and not each.evidence for each in others)
    assert "'ranks' has no order" in result.notes[0]
    assert result.reference.startswith("onnx.reference")


@pytest.mark.parametrize(
    ("weight", "layer"),
    [("gains", "normed_node"), ("factor", "weighted_node"), ("w", "dilated_node")],
)
def test_a_layer_that_is_one_percent_wrong_still_fails(tmp_path, weight, layer):
    reference = with_weight(unsteady(), weight, lambda w: w * 1.01)
    result = check(tmp_path, unsteady, reference, inputs=FAR)
    assert not result.passed
    assert next(each.name for each in result.layers if not each.passed) == layer


class Altered:
    """A runner whose results pass through `alter(name, value, number of the run)`."""

    def __init__(self, runner, alter):
        self.manifest, self.bundle, self.device_name = runner.manifest, runner.bundle, "altered"
        self._runner, self._alter, self._runs = runner, alter, 0

    def infer(self, inputs, *, layers=False):
        real = self._runner.infer(inputs, layers=layers)
        self._runs += 1
        outputs, *stored = (
            {name: self._alter(name, value, self._runs) for name, value in tensors.items()}
            for tensors in (real.outputs, *real.layers)
        )
        return Inference(outputs, stored)


def check_altered(folder, source, alter, **options):
    with here(make_bundle(folder / "bundle", source)) as staged:
        return check_parity(Altered(staged, alter), **options)


@pytest.mark.parametrize(
    "alter",
    [
        lambda name, value, _: value[:, ::-1] if name == "best" else value,
        lambda name, value, _: (value + 1) % 1000 if name == "ranks" else value,
    ],
    ids=["values apart from their indices", "another set"],
)
def test_a_set_is_more_than_any_order(tmp_path, alter):
    assert not check_altered(tmp_path, unsteady, alter).passed


def test_a_second_run_does_not_excuse_the_first(tmp_path):
    def alter(name, value, run):
        return value + 1 if (name, run) == ("dilated", 1) else value

    result = check_altered(tmp_path, unsteady, alter)
    assert not result.passed and "does not repeat" in result.notes[-1]


def test_a_wrong_shape_has_no_error_to_show(tmp_path):
    def alter(name, value, _):
        return value[..., 1:] if name == "dilated" else value

    result = check_altered(tmp_path, unsteady, alter)
    assert result.error_text == result.outputs[-1].error_text == "wrong shape or type"
    assert result.outputs[-1].figures == ("-", "-", "-")
    assert "1x3x5x8 where the reference is float32 1x3x5x9" in result.summary


@cache
def on_the_edge():
    """Comparisons of a value with itself, but for a rounding."""
    return parse(
        """net (float[256] x, float[256] counts) => (bool[256] above, bool[256] whole) {
            scaled = Mul(x, factor)
            above = Greater(scaled, x)
            total = Mul(counts, factor)
            whole = Equal(total, counts)
        }""",
        factor=np.float32(1),
    )


def test_what_a_rounding_decides_passes_on_the_layers_evidence(tmp_path):
    program = compile_model(
        with_weight(on_the_edge(), "factor", lambda one: one + 2**-23),
        disabled=frozenset({"fuse_elementwise"}),
    )
    result = check(tmp_path, program, on_the_edge(), inputs={"counts": np.arange(256)})
    above, whole = result.outputs
    assert above.passed and "every layer is within its budget" in above.evidence
    # Whole numbers are not rounded, so nothing excuses a count that is off.
    assert not whole.passed

    wrong = with_weight(on_the_edge(), "factor", lambda one: one * 0.99)
    result = check(tmp_path / "wrong", program, wrong)
    assert not any(output.evidence for output in result.outputs) and not result.passed


def test_an_outlier_in_a_winograd_tile_fails_with_a_way_out(tmp_path):
    model = parse(
        """net (float[1, 32, 28, 28] x) => (float[1, 32, 28, 28] y) {
            sums = Conv<pads = [1, 1, 1, 1]>(x, w)
            y = Tanh(sums)
        }""",
        w=(RANDOM.normal(size=(32, 32, 3, 3)) / 17).astype(np.float32),
    )
    x = RANDOM.normal(size=(1, 32, 28, 28))
    with here(make_bundle(tmp_path, compile_model(model), model)) as staged:
        assert not check_parity(staged, inputs={"x": x}).notes
        x[0, 0, 13, 13] = 1e6
        result = check_parity(staged, inputs={"x": x})
    assert not result.passed and "`--disable winograd`" in result.notes[0]
