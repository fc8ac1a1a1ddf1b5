"""Detectors that compile in moments, and NumPy's account of what their outputs mean."""

import dataclasses

import numpy as np
from onnx import helper

from edgeinfer.core.decoding import Decoding
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.core.progress import SILENT
from edgeinfer.deploy.local import this_machine
from edgeinfer.deploy.staging import staged
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.tasks.metadata import onnx_metadata
from edgeinfer.generator.tasks.task import Stated, settle_task
from tests.support.compiled import IDENTITY, compile_model
from tests.support.models import make_model

SIDE, CELL = 32, 8
COLOURS = ("red", "green", "blue")


def with_metadata(model, **properties):
    """As Ultralytics' exporter writes it."""
    record = {"author": "Ultralytics", "stride": 32, "imgsz": [SIDE, SIDE]} | properties
    helper.set_model_props(model, {key: str(value) for key, value in record.items()})
    return model


def colour_finder(shape=(1, 3, SIDE, SIDE)):
    """A YOLOv8-seg in form. Each 8x8 cell is a box, whose scores are its mean red, green and blue,
    and whose mask is wherever the brightest channel is above one half."""
    y, x = (np.mgrid[:SIDE:CELL, :SIDE:CELL] + CELL / 2).reshape(2, -1)
    size = np.full_like(x, CELL)
    constants = {
        "boxes": np.float32([[x, y, size, size]]),
        "coefficients": np.ones((1, 1, len(x)), np.float32),
        "rows": np.int64([1, 3, -1]),
        "half": np.float32(0.5),
    }
    nodes = [
        helper.make_node(
            "AveragePool", ["images"], ["means"], kernel_shape=[CELL] * 2, strides=[CELL] * 2
        ),
        helper.make_node("Reshape", ["means", "rows"], ["scores"]),
        helper.make_node("Concat", ["boxes", "scores", "coefficients"], ["output0"], axis=1),
        helper.make_node("ReduceMax", ["images"], ["brightest"], axes=[1]),
        helper.make_node("Sub", ["brightest", "half"], ["output1"]),
    ]
    outputs = {"output0": (1, 8, len(x)), "output1": (1, 1, SIDE, SIDE)}
    model = make_model(nodes, {"images": shape}, outputs, constants)
    return with_metadata(model, task="segment", names=dict(enumerate(COLOURS)))


def model_giving(outputs, shape=(1, 3, 64, 96)):
    """Each output is a shape, or a shape and a type, or those and a scale and a zero point."""
    nodes = [helper.make_node("ReduceMax", ["images"], ["peak"], keepdims=0)]
    constants, results = {}, []
    for n, (name, kind) in enumerate(outputs.items()):
        dims, dtype, *encoding = (kind, "float32") if isinstance(kind[0], int) else kind
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        constants[f"shape{n}"] = np.int64(dims)
        nodes.append(helper.make_node("Expand", ["peak", f"shape{n}"], [f"real{n}"]))
        if encoding:
            constants[f"scale{n}"] = np.float32(encoding[0])
            constants[f"zero{n}"] = np.array(encoding[1], dtype)
            operands = [f"real{n}", f"scale{n}", f"zero{n}"]
            nodes.append(helper.make_node("QuantizeLinear", operands, [name]))
        else:
            nodes.append(helper.make_node("Cast", [f"real{n}"], [name], to=code))
        results.append(helper.make_tensor_value_info(name, code, dims))
    model = make_model(nodes, {"images": shape}, {}, constants)
    model.graph.output.extend(results)
    return model


def settled(model, progress=SILENT, *, task=None, decoding=None, preprocessing=None, labels=()):
    """The preprocessing and the task."""
    stated = Stated(
        task,
        None if decoding is None else Decoding(**decoding),
        None if preprocessing is None else Preprocessing(**preprocessing),
        labels,
    )
    return settle_task(import_model(model), stated, onnx_metadata(model), progress)


def identity_for(model, **stated):
    preprocessing, task = settled(model, **stated)
    labels = stated.get("labels") or onnx_metadata(model).labels
    return dataclasses.replace(IDENTITY, preprocessing=preprocessing, task=task, labels=labels)


def staged_detector(model, target="native", **stated):
    compiled = compile_model(model, target, identity=identity_for(model, **stated))
    return staged(this_machine(compiled.manifest), compiled.directory)


def kept_candidates(boxes, scores, confidence, iou):
    """Greedy suppression within each best class. Returns the candidates' numbers, best first."""
    best, classes, kept = scores.max(1), scores.argmax(1), []
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    for n in np.argsort(-best, kind="stable"):
        rivals = [k for k in kept if classes[k] == classes[n]]
        low, high = np.maximum(boxes[rivals], boxes[n]), np.minimum(boxes[rivals], boxes[n])
        shared = (high[:, 2:] - low[:, :2]).clip(0).prod(1)
        if best[n] > confidence and not (shared > iou * (areas[rivals] + areas[n] - shared)).any():
            kept.append(n)
    return np.array(kept, int)


def corners(centred):
    centre, size = centred[:, :2], centred[:, 2:4]
    return np.hstack([centre - size / 2, centre + size / 2])
