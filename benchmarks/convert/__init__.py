"""Each peer's form of a model, kept in the case's folder."""

import importlib
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

from benchmarks.cases import Case
from benchmarks.convert.ncnn import write_ncnn


def can_run(case: Case, peer: str) -> bool:
    if case.is_tflite:
        return peer == "litert"
    # It has a quantiser of its own, and cannot run another's file.
    return peer != "ncnn" or not case.is_quantised or case.original is not None


def convert(case: Case, peer: str, *, same_padding: bool = False) -> Path:
    """`same_padding` pads as TensorFlow does, which is LiteRT's best case but changes outputs."""
    if peer == "ncnn":
        return _kept(case, "ncnn/model.ncnn.param", write_ncnn)
    if peer == "litert" and (case.is_half or not case.is_tflite):
        # Imported here because LiteRT may not be installed.
        from benchmarks.convert.litert import write_tflite

        name = f"litert-{case.precision}{'-same' * same_padding}/model.tflite"
        return _kept(case, name, partial(write_tflite, same_padding=same_padding))
    if peer == "onnxruntime" and case.is_half:
        return _kept(case, "onnxruntime-fp16/model.onnx", _write_half_onnx)
    return case.model_path


def _kept(case: Case, name: str, write: Callable[[Case, Path], None]) -> Path:
    path = case.folder / name
    finished = path.with_name("finished")
    if not finished.exists() or finished.stat().st_mtime_ns <= case.model_path.stat().st_mtime_ns:
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir()
        write(case, path.parent)
        finished.touch()
    return path


def _write_half_onnx(case: Case, folder: Path) -> None:
    """ONNX Runtime computes in halves only where the file's tensors are halves."""
    float16 = importlib.import_module("onnxruntime.transformers.float16")
    model = float16.convert_float_to_float16(onnx.load(case.model_path), keep_io_types=True)
    onnx.save(model, folder / "model.onnx")
