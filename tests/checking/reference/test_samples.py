import numpy as np
from onnx import helper

from edgeinfer.checking.reference.samples import sample_inputs
from edgeinfer.core.manifest import TensorInfo
from tests.support.compiled import onnxruntime_outputs
from tests.support.measured import parse

MODEL = parse(
    """net (int64[1, 200] ids, int32[200] types, int64[200] picks, int64[200] shifted,
            int64[2, 8] attention_mask, int64[8] keep, float[3, 5] x, float[50] positive,
            int32[200] divisor, uint8[2000] pixels)
        => (float a, float b, float c, float d, float e, int32 f) {
        flat = Reshape(ids, minus_one)
        a = Gather(words, flat)
        b = Gather<axis = 1>(words, types)
        active = Relu(x)
        c = Gather<axis = -1>(active, picks)
        later = Add(shifted, ninety_eight)
        d = Gather(words, later)
        kept = Cast<to = 9>(keep)
        e = Log(positive)
        f = Div(types, divisor)
    }""",
    words=np.ones((100, 2), np.float32),
    minus_one=[-1],
    ninety_eight=98,
)
for output in MODEL.graph.output:
    output.type.tensor_type.ClearField("shape")
INFOS = [
    TensorInfo(
        name=each.name,
        shape=[size.dim_value for size in each.type.tensor_type.shape.dim],
        dtype=helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type).name,
    )
    for each in MODEL.graph.input
]


def test_the_model_accepts_them():
    outputs = onnxruntime_outputs(MODEL, sample_inputs(MODEL, INFOS))
    assert np.isfinite(outputs["e"]).all()


def test_indices_cover_their_tables():
    samples = sample_inputs(MODEL, INFOS)
    assert samples["ids"].min() >= 0 and 90 < samples["ids"].max() < 100
    assert set(samples["types"]) == {0, 1}
    assert set(samples["picks"]) == {0, 1, 2, 3, 4}
    assert (samples["pixels"].min(), samples["pixels"].max()) == (0, 255)


def test_masks_hide_the_end_of_each_row():
    samples = sample_inputs(MODEL, INFOS)
    assert samples["attention_mask"].tolist() == [[1, 1, 1, 1, 1, 1, 0, 0]] * 2
    assert samples["keep"].tolist() == [1, 1, 1, 1, 1, 1, 0, 0]


def test_they_are_the_same_each_time_and_have_both_signs():
    first, second = (sample_inputs(MODEL, INFOS)["x"] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert first.min() < 0 < first.max()
