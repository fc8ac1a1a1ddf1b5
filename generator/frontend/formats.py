"""Chooses the front end that suits a model's file."""

from pathlib import Path

from onnx import ModelProto

from edgeinfer.generator.frontend.load import load_model
from edgeinfer.generator.frontend.tflite.load import is_tflite, load_tflite
from edgeinfer.generator.frontend.tflite.model import TfliteModel

Model = ModelProto | TfliteModel


def load_any_model(path: Path) -> Model:
    return load_tflite(path) if is_tflite(path) else load_model(path)
