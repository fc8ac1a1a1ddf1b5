"""Models as ONNX Runtime's own tool quantises them."""

import tempfile
from types import SimpleNamespace

import onnx


def quantised_by_onnxruntime(
    model, feeds, form="QDQ", activations="QUInt8", weights="QInt8", per_channel=True
):
    from onnxruntime import quantization

    samples = iter([feeds])
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        quantization.quantize_static(
            onnx.shape_inference.infer_shapes(model),
            file.name,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            quantization.QuantFormat[form],
            per_channel=per_channel,
            activation_type=quantization.QuantType[activations],
            weight_type=quantization.QuantType[weights],
        )
        return onnx.load(file.name)
