"""A TFLite file's own account of its task, labels and pictures."""

from dataclasses import replace

from pydantic import ValidationError

from edgeinfer.core.decoding import Decoding
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator.frontend.tflite.metadata import read_metadata
from edgeinfer.generator.frontend.tflite.model import DETECTIONS, TfliteModel
from edgeinfer.generator.ops.quantisation import Encoding
from edgeinfer.generator.tasks.metadata import Metadata, from_ultralytics

_SSD_RESULTS = ("boxes", "classes", "scores", "count")


def tflite_metadata(model: TfliteModel) -> Metadata:
    ends = (model.tensors[name] for name in (*model.inputs, *model.outputs))
    encodings = {
        tensor.name: Encoding(tensor.dtype, tensor.scales[0], int(tensor.zero_points[0]))
        for tensor in ends
        if tensor.type in ("INT8", "UINT8") and tensor.is_quantised and tensor.scales.size == 1
    }
    return replace(_described(model), is_tflite=True, encodings=encodings)


def _described(model: TfliteModel) -> Metadata:
    stored = read_metadata(model)
    if exported := from_ultralytics(stored.properties):
        return exported
    decoding = _ssd_outputs(model)
    found = Metadata("detect" if decoding else None, stored.labels, decoding=decoding)
    if stored.missing_file is not None and not stored.labels:
        problem = f"its {stored.missing_file!r} is missing, so the file may be truncated"
        found = replace(found, problem=problem)
    picture = model.tensors[model.inputs[0]] if model.inputs else None
    if not (stored.mean and stored.std and picture and len(picture.shape) == 4):
        return found
    table: dict[str, object] = {"filter": "plain-bilinear"}
    table |= {"colour": "grey"} if picture.shape[3] == 1 else {}
    # A uint8 model is quantised so that it takes the pixels as they are.
    if picture.type != "UINT8":
        table |= {"scale": 1, "mean": stored.mean, "deviation": stored.std}
    try:
        return replace(found, preprocessing=Preprocessing.model_validate(table))
    except ValidationError:
        return replace(found, problem="its mean and standard deviation do not suit a picture")


def _ssd_outputs(model: TfliteModel) -> Decoding | None:
    """Converters list these outputs in any order, and the operator has only one."""
    for operator in model.operators.values():
        names = [tensor.name for tensor in operator.outputs]
        is_whole = len(names) == len(_SSD_RESULTS) and set(names) <= set(model.outputs)
        if operator.type == DETECTIONS and is_whole:
            roles = dict(zip(_SSD_RESULTS, names, strict=True))
            return Decoding.model_validate(roles | {"layout": "ssd"})
    return None
