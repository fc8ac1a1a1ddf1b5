"""The picture that parity ran on, with the device's detections and the reference's."""

import base64
import io

from PIL import Image
from pydantic import BaseModel

from edgeinfer.checking.parity.check import ParityRun
from edgeinfer.checking.parity.expected import in_onnx_layout, reference_model
from edgeinfer.checking.reference.litert import oracle_for
from edgeinfer.checking.runner import Runner
from edgeinfer.core.drawing import draw_prediction, picture_of_input
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.predictions import Prediction, Thresholds, tally

_LONGER_SIDE = 720


class DrawnAnswers(BaseModel):
    title: str
    found: str
    jpeg_base64: str


def draw_parity(runner: Runner, run: ParityRun) -> list[DrawnAnswers]:
    """Nothing unless the bundle finds boxes and the user gave the input: a seeded one is noise."""
    manifest, result = runner.manifest, run.result
    is_readable = all(output.is_comparable for output in result.outputs)
    if manifest.task in (None, "classify") or result.inputs != "given" or not is_readable:
        return []
    assert manifest.preprocessing
    (values,) = run.inputs.values()
    picture = picture_of_input(values, manifest)
    shape = manifest.preprocessing.picture_shape(manifest.inputs[0]).for_frame(*picture.size)
    # An array may have a shape within the input's ranges that no picture leads to.
    if values.shape != shape.axes:
        return []
    # Parity may have fed the reference the device's own layers. Here it runs by itself.
    reference = oracle_for(reference_model(runner.bundle)).evaluate(
        in_onnx_layout(run.inputs, manifest), [info.name for info in manifest.outputs]
    )
    expected = {info.name: reference[info.name].astype(info.dtype) for info in manifest.outputs}
    answers = runner.decode_many(
        [run.inference.outputs, expected], [picture.size] * 2, Thresholds(), masks=True
    )
    scale = _LONGER_SIDE / max(picture.size)
    shown = picture.resize([max(1, round(side * scale)) for side in picture.size])
    titles = (f"On {runner.device_name}", f"By {result.reference}")
    return [
        _drawn(title, shown, found, manifest) for title, found in zip(titles, answers, strict=True)
    ]


def _drawn(title: str, picture: Image.Image, found: Prediction, manifest: Manifest) -> DrawnAnswers:
    jpeg = io.BytesIO()
    draw_prediction(picture, found).save(jpeg, "JPEG", quality=80)
    return DrawnAnswers(
        title=title,
        found=tally(found.labels, manifest) or f"Nothing scores above {Thresholds().confidence:g}",
        jpeg_base64=base64.b64encode(jpeg.getvalue()).decode(),
    )
