"""A small network, and test programs that link its library as an application does."""

import dataclasses
from functools import cache
from pathlib import Path

import numpy as np
from onnx import helper

from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator.emit import emit_bundle
from tests.support.compiled import (
    IDENTITY,
    check_call,
    compile_model,
    compile_objects,
    onnxruntime_outputs,
    plan_model,
)
from tests.support.models import make_model

INPUT = np.random.default_rng(0).normal(size=(1, 3, 24, 24)).astype(np.float32)
WITH_PICTURES = dataclasses.replace(
    IDENTITY,
    preprocessing=Preprocessing(resize="letterbox"),
    labels=("zero", 'o"ne\\', "två"),
)


def small_network(seed=0, classes=10, rename=lambda name: name, x=INPUT):
    """A stem, a residual block and a classifier, with names as PyTorch gives them."""
    random = np.random.default_rng(seed)
    shapes = {"w0": (16, 3, 3, 3), "w1": (16, 16, 3, 3), "w2": (16, 16, 1, 1), "w3": (classes, 16)}
    constants = {
        rename(name): random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }

    def node(name, inputs, output, **attributes):
        operator = name.rpartition("/")[2]
        inputs = [rename(tensor) for tensor in inputs.split()]
        return helper.make_node(operator, inputs, [rename(output)], rename(name), **attributes)

    nodes = [
        node("/conv1/Conv", "x w0", "a", pads=[1] * 4),
        node("/relu/Relu", "a", "b"),
        node("/layer1/layer1.0/conv1/Conv", "b w1", "c", pads=[1] * 4),
        node("/layer1/layer1.0/relu/Relu", "c", "d"),
        node("/layer1/layer1.0/conv2/Conv", "d w2", "e"),
        node("/layer1/layer1.0/Add", "e b", "f"),
        node("/avgpool/GlobalAveragePool", "f", "g"),
        node("/Flatten", "g", "h"),
        node("/fc/Gemm", "h w3", "y", transB=1),
    ]
    return make_model(nodes, {rename("x"): x.shape}, {rename("y"): (1, classes)}, constants)


@cache
def compiled_network():
    return compile_model(small_network(), identity=WITH_PICTURES)


def prepare_files(folder, identity=WITH_PICTURES, x=INPUT, target="native"):
    """A bundle in `folder`, and beside it the files that tests/kernels/runtime/programs/ read."""
    for name, seed, classes in (("other", 0, 9), ("new", 1, 10), ("old", 0, 10)):
        model = small_network(seed, classes, x=x)
        program = plan_model(model, target)
        emit_bundle(program, folder, identity)
        (folder / "weights.bin").rename(folder / f"{name}.bin")
        onnxruntime_outputs(model, {"x": x})["y"].tofile(folder / f"{name}.expected")
    x.tofile(folder / "input")
    return program.profile


def link_c_program(source: Path, folder, profile, *, flags=(), link=()):
    """Linked by the C compiler, and so with no C++ library."""
    objects = compile_objects(folder, profile, ["ei", "model"], flags=flags)
    program = folder / source.stem
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-O1", *flags]
    command = ["gcc", *strict, "-I", folder / "include", source, *objects, "-o", program]
    check_call([*command, "-pthread", "-lm", *link])
    return program
