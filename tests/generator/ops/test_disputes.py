"""Where ONNX and ONNX Runtime differ, the build warns, and data, constants and parity agree."""

import numpy as np
import pytest

from edgeinfer.checking.reference.oracle import Oracle
from edgeinfer.core.errors import ModelError
from edgeinfer.generator.frontend.importer import import_model
from tests.support.batched import run_together, text_model
from tests.support.operator_cases import TARGETS

UPPER, LOWER = 'auto_pad="SAME_UPPER"', 'auto_pad="SAME_LOWER"'
CROP = 'coordinate_transformation_mode="tf_crop_and_resize"'
WEIGHTS = {
    "one": np.ones((1, 1, 1)),
    "two": np.ones((1, 1, 2)),
    "scales": [1, 1, 1.2],
    "sizes": [1, 1, 4],
    "region": [0, 0, 1 / 3, 1, 1, 2 / 3],
    "step": 0.5,
    "offset": np.uint8(0),
}
POOL = "com.microsoft.QLinearAveragePool<kernel_shape=[2], strides=[2], ceil_mode=1"
QUANTISED = "q = QuantizeLinear(x, step, offset) p = {}>(q, step, offset, step, offset) "
QUANTISED += "y = DequantizeLinear(p, step, offset)"
# The body, the length of x, which counts from 1, and the result by hand.
CASES = [
    (f"y = Conv<{UPPER}, dilations=[2]>(x, two)", 4, [2, 4, 6, 3]),
    (f"y = Conv<{LOWER}, dilations=[3]>(x, two)", 4, [2, 3, 5, 2]),
    (f"y = Conv<{UPPER}, strides=[4]>(x, one)", 8, [1, 5]),
    (f"y = MaxPool<{UPPER}, kernel_shape=[2], dilations=[2]>(x)", 4, [2, 3, 4, 3]),
    (f"y = MaxPool<{UPPER}, kernel_shape=[1], strides=[2]>(x)", 4, [1, 3]),
    (f"y = AveragePool<{LOWER}, kernel_shape=[2], dilations=[2]>(x)", 4, [2, 2, 3, 3]),
    (f"y = AveragePool<{UPPER}, kernel_shape=[2], strides=[4]>(x)", 8, [1.5, 5.5]),
    (f"y = LpPool<{UPPER}, kernel_shape=[1], strides=[3]>(x)", 6, [1, 4]),
    (f"y = ConvTranspose<{UPPER}, strides=[2]>(x, one)", 3, [1, 0, 2, 0, 3, 0]),
    (f"y = ConvTranspose<{LOWER}, strides=[4]>(x, two)", 2, [1, 1, 0, 0, 2, 2, 0, 0]),
    ('y = Resize(x, "", scales)', 4, [1, 2, 3, 3]),
    ('y = Resize<mode="linear">(x, "", scales)', 4, [1, 1.75, 31 / 12, 41 / 12]),
    (f'y = Resize<mode="linear", {CROP}>(x, region, "", sizes)', 4, [2, 7 / 3, 8 / 3, 3]),
    (QUANTISED.format(f"{POOL}, count_include_pad=1"), 5, [1.5, 3.5, 2.5]),
]


def ramp(length):
    return np.arange(1, length + 1, dtype=np.float32).reshape(1, 1, length)


def on_data(body, length):
    return text_model(f"float[1,1,{length}] x", body, **WEIGHTS)


@pytest.mark.parametrize(("body", "length", "right"), CASES)
def test_the_build_warns_and_constants_and_the_reference_are_right(body, length, right):
    assert "ONNX Runtime" in import_model(on_data(body, length)).warnings[0]
    folded = import_model(text_model("float unused", body, x=ramp(length), **WEIGHTS))
    assert folded.warnings
    np.testing.assert_allclose(folded.nodes[-1].input(0).data.ravel(), right, rtol=1e-6)
    reference = Oracle(on_data(body, length)).evaluate({"x": ramp(length)}, ["y"])["y"]
    np.testing.assert_allclose(reference.ravel(), right, rtol=1e-6)


@pytest.mark.parametrize("target", TARGETS)
def test_the_kernels_are_right(target):
    cases = [(on_data(body, length), {"x": ramp(length)}) for body, length, _ in CASES]
    for (body, _, right), result in zip(CASES, run_together(cases, target), strict=True):
        np.testing.assert_allclose(result["y"].ravel(), right, rtol=1e-6, err_msg=body)


@pytest.mark.parametrize(
    "body",
    [
        f"y = Conv<{UPPER}, strides=[2]>(x, one)",
        f"y = ConvTranspose<{UPPER}, strides=[2]>(x, two)",
        "y = Conv<dilations=[2], pads=[1,1]>(x, two)",
        'y = Resize(x, "", scales)',
        QUANTISED.format(POOL),
    ],
)
def test_what_is_agreed_gets_no_warning(body):
    assert not import_model(on_data(body, 10)).warnings


def test_onnx_runtimes_own_pool_is_refused_where_it_would_crop():
    pool = f"com.microsoft.QLinearAveragePool<{UPPER}, kernel_shape=[1], strides=[3]"
    with pytest.raises(ModelError, match="expected explicit pads"):
        import_model(on_data(QUANTISED.format(pool), 6))


def test_a_node_inside_a_function_is_settled_too():
    body, length, right = CASES[3]
    function = f'<domain: "local", opset_import: ["": 20]> pool (x) => (y) {{ {body} }}'
    model = text_model(f"float[1,1,{length}] x", "y = local.pool(x)", functions=function)
    assert Oracle(model).evaluate({"x": ramp(length)}, ["y"])["y"].ravel().tolist() == right
