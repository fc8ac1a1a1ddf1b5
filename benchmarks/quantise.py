"""Calibration data, and int8 models in the form that suits the peers."""

import importlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import onnx
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

from edgeinfer.checking.reference.pictures import preprocess
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import Preprocessing

# From scikit-image. An int8 model is calibrated on the first ones, and timed on the last.
PHOTOS = ("astronaut", "coffee", "rocket", "hubble_deep_field", "retina", "camera", "chelsea")
_PER_CHANNEL_OPSET = 13


def photo(name: str) -> Image.Image:
    return Image.fromarray(getattr(importlib.import_module("skimage.data"), name)())


def photos(info: TensorInfo, preprocessing: Preprocessing) -> list[dict[str, NDArray[Any]]]:
    return [{info.name: preprocess(photo(name), preprocessing, info)} for name in PHOTOS]


def folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without batch normalisations, and without arithmetic on constants."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = f"{folder}/folded.onnx"
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        result = onnx.load(options.optimized_model_filepath)
    # It declares all of its own domains, used or not.
    result.ClearField("opset_import")
    result.opset_import.extend(model.opset_import)
    return result


def every_tensor(model: onnx.ModelProto, sample: Mapping[str, NDArray[Any]]) -> onnx.ModelProto:
    """By ONNX Runtime's quantiser, which also quantises the sigmoid inside a SiLU.

    The peers need that to stay in integers. Activations are signed and weights have a scale for
    each channel, as ONNX Runtime advises and LiteRT requires.
    """
    quantization = importlib.import_module("onnxruntime.quantization")
    opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if opset < _PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    model = folded(model)
    quantization.quant_utils.add_pre_process_metadata(model)
    samples, signed = iter([sample]), quantization.QuantType.QInt8
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantization.quantize_static(
            source,
            result,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            per_channel=True,
            activation_type=signed,
            weight_type=signed,
        )
        return onnx.load(result)
