"""python -m benchmarks.accuracy"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx
import onnx.compose
import onnx.parser
from onnx import numpy_helper

import edgeinfer
from benchmarks.command import run, work_option
from benchmarks.tables import table
from edgeinfer._console import TerminalProgress, print_text
from edgeinfer._measure import ready_bundle
from edgeinfer._parity_request import accuracy_loss_request
from edgeinfer._settings import find_settings
from edgeinfer.checking.accuracy_loss import AccuracyLoss
from edgeinfer.checking.accuracy_loss.detections import DetectionTally
from edgeinfer.checking.accuracy_loss.float_model import FloatModel
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# The build options of each way. fp16-fast needs a CPU with half arithmetic.
_WAYS: dict[str, dict[str, Any]] = {
    "int8": {"precision": "int8"},
    "int8-percentile": {"precision": "int8", "calibration_method": "percentile"},
    "int8-min-max": {
        "precision": "int8",
        "calibration_method": "min-max",
        "bias_correction": False,
    },
    "fp16-fast": {"precision": "fp16-fast", "target": "pi-5"},
}
_FASTESTDET = {
    "preprocessing": {"resize": "stretch", "filter": "plain-bilinear", "colour": "bgr"},
    "decoding": {"boxes": "boxes", "scores": "scores", "normalised": True},
}


def _with_decoding(fastestdet: Path, result: Path) -> Path:
    """Each cell has an objectness, an offset before tanh, a size before a sigmoid, and classes."""
    model = onnx.load(fastestdet)
    (output,) = model.graph.output
    _, fields, rows, columns = (axis.dim_value for axis in output.type.tensor_type.shape.dim)
    cells = rows * columns
    tail = onnx.parser.parse_graph(f"""
        decoding (float[1, {fields}, {rows}, {columns}] raw)
            => (float[1, 4, {cells}] boxes, float[1, {fields - 5}, {cells}] scores) {{
            flat = Reshape(raw, by_cell)
            object, offset, size, classes = Split<axis=1, split=[1, 2, 2, {fields - 5}]>(flat)
            within = Tanh(offset) place = Add(within, corners) centre = Div(place, grid)
            extent = Sigmoid(size) boxes = Concat<axis=1>(centre, extent)
            sure = Pow(object, more) kind = Pow(classes, less) scores = Mul(sure, kind)
        }}""")
    constants = {
        "corners": np.mgrid[:rows, :columns][::-1].reshape(2, cells).astype(np.float32),
        "by_cell": np.array([1, fields, cells]),
        "grid": np.array([[columns], [rows]], np.float32),
        "more": np.array(0.6, np.float32),
        "less": np.array(0.4, np.float32),
    }
    tail.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    model.graph.CopyFrom(onnx.compose.merge_graphs(model.graph, tail, [(output.name, "raw")]))
    result.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, result)
    return result


def _measure(model: Path, bundle: Path, folder: Path, pictures: int | None) -> AccuracyLoss:
    """As `verify --data` does, but without the layers, which take long under an emulator."""
    manifest, settings = read_manifest(bundle), find_settings()
    data = accuracy_loss_request(manifest, settings, folder).data
    if not (data and data.objects):
        raise UsageError(f"{model} is no detector, or {folder} has no YOLO labels.")
    data = replace(data, files=data.files[:pictures])
    original = FloatModel(model.name, onnx.load(model), manifest)
    loss = AccuracyLoss(precision=manifest.precision, float_model=None, samples=len(data.files))
    with ready_bundle(bundle, None, settings, TerminalProgress()) as ready:
        tally = DetectionTally(ready, data)
        samples = [next(iter(data.read(path))) for path in data.files]
        expected = [{n: v for n, (v, _) in original.run(each).items()} for each in samples]
        tally.add(data.files, ready.infer_many(samples), expected)
    tally.fill(loss)
    return loss


def _cells(loss: AccuracyLoss) -> list[str]:
    assert loss.float_map and loss.device_map and loss.box_agreement
    before, after = (100 * each.map50_95 for each in (loss.float_map, loss.device_map))
    agreement = loss.box_agreement
    return [
        str(loss.samples),
        f"{before:.2f}",
        f"{before - after:.2f}",
        f"{agreement.share or 0:.1%}",
        f"{agreement.mean_iou or 0:.3f}",
    ]


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, type=_FILE)
@click.option("--fastestdet", type=_FILE, help="FastestDet.onnx, which needs its decoding added.")
@click.option("--calibration", type=_FOLDER, required=True, help="Pictures to calibrate on.")
@click.option("--data", type=_FOLDER, required=True, help="Other pictures, with YOLO labels.")
@click.option("--pictures", type=click.IntRange(1), help="Use only the first so many of those.")
@click.option(
    "--way",
    "ways",
    multiple=True,
    type=click.Choice(list(_WAYS)),
    default=["int8"],
    show_default=True,
    help="Repeatable. Off Arm, fp16-fast runs under QEMU.",
)
@work_option
def main(
    models: Sequence[Path],
    fastestdet: Path | None,
    calibration: Path,
    data: Path,
    pictures: int | None,
    ways: Sequence[str],
    work: Path,
) -> None:
    """Measure the points of mAP50-95 that each precision costs Ultralytics' ONNX detectors."""
    work /= "accuracy"
    detectors: dict[Path, dict[str, Any]] = {model: {} for model in models}
    if fastestdet:
        detectors[_with_decoding(fastestdet, work / fastestdet.name)] = _FASTESTDET
    rows = []
    for model, own in detectors.items():
        for way in ways:
            options = own | _WAYS[way]
            if options["precision"] == "int8":
                options["calibration"] = calibration
            bundle = edgeinfer.build(model, bundle=work / model.stem / way, **options)
            rows.append([model.stem, way, *_cells(_measure(model, bundle, data, pictures))])
    headers = ["Model", "Build", "Pictures", "Float mAP", "Loss", "Box agreement", "Mean IoU"]
    print_text(table(headers, rows))


if __name__ == "__main__":
    run(main)
