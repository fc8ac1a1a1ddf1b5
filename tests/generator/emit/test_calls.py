"""Typed parameters as C++, and the names that generated code gives to tensors and weights."""

import dataclasses
import re
from dataclasses import dataclass

import numpy as np
import pytest
from onnx import helper

from edgeinfer.generator.emit import emit_bundle
from edgeinfer.generator.emit.calls import CallWriter
from edgeinfer.generator.emit.operands import Operands, cpp_name
from edgeinfer.generator.graph import FLOAT, Origin, Tensor
from edgeinfer.generator.ops import RELU, Activation, Window
from edgeinfer.generator.program import Argument, Call, Image, Parameters
from edgeinfer.generator.view import Buffer, Space, View, channels_last, dense_strides
from tests.support.compiled import IDENTITY, assert_matches_onnxruntime, check_call, plan_model
from tests.support.models import make_model


@dataclass(frozen=True, kw_only=True)
class Inner(Parameters):
    header = "inner.h"
    value: Argument = 0.0


class Converting(Inner):
    converts = True


@dataclass(frozen=True, kw_only=True)
class Outer(Parameters):
    header = "outer.h"
    uses_scratch = True
    value: Argument = None
    inner: Inner = dataclasses.field(default_factory=Inner)


def written(op, writes=()):
    return CallWriter(Call((Origin("n", "Op"),), op, "", [], writes=list(writes)), Operands())


def statements(value):
    return written(Outer(value=value)).lines[1:-2]


def test_defaults_are_left_out_and_structs_are_set_by_path():
    end = ["assert(scratch_bytes(op) <= 0);", "run(frame, op);"]
    assert written(Outer()).lines == ["Outer op;", *end]
    assert written(Outer(inner=Inner(value=-0.0))).lines[1] == "op.inner.value = -0.0f;"
    assert statements((Inner(value=1), Inner(value=(2, 3)))) == [
        "op.value[0].value = 1;",
        "op.value[1].value = {2, 3};",
    ]


def test_a_struct_that_is_converted_or_referred_to_is_a_variable():
    assert written(Outer(value=Converting(value=1))).lines[:4] == [
        "Converting value;",
        "value.value = 1;",
        "Outer op;",
        "op.value = value;",
    ]
    assert written(Outer(value=((Inner(), 64),))).lines[:3] == [
        "Inner value_0;",
        "Outer op;",
        "op.value[0] = {value_0, 64};",
    ]


def test_an_image_has_its_tensors_name():
    tensor = Tensor("/layer1/layer1.0/relu1/Relu_output_0", (1, 8, 5, 6))
    buffer = Buffer(tensor.name, Space.ARENA, tensor.nbytes, offset=128)
    view = View(buffer, FLOAT, tensor.shape, dense_strides(tensor.shape, channels_last(4)))
    ring = Image.ring(
        Tensor("r", (1, 8, 5, 6), np.dtype("int8")), row_pitch=64, pixel_pitch=8, rows_held=3
    )
    writer = written(Outer(value=(Image.of(view), view, ring)), [(tensor, view)])
    assert writer.lines[1] == (
        "op.value = {tensors.layer1_0_relu1, tensors.layer1_0_relu1.data, tensors.r};"
    )
    assert [operand.declaration for operand in dict.fromkeys(writer.used)] == [
        "Image<float> layer1_0_relu1{frame.arena<float>(128), 1, 5, 6, 8, 240, 48, 8, 5};",
        "Image<Byte> r{nullptr, 1, 5, 6, 8, 0, 64, 8, 3};  // A ring.",
    ]


def test_windows_and_activations_mean_in_cpp_what_they_mean_here(request):
    kernels = request.config.rootpath / "kernels"
    header = (kernels / "ei/ops/activation.h").read_text()
    kinds = re.findall(r"(\w+),", re.search(r"ActivationKind \{(.*?)\}", header, re.S)[1])
    lines = ['#include "ei/ops/named_activations.h"', '#include "ei/window.h"']
    lines += ['#include "ei/ops/activation_functions.h"', "using namespace EI_NAMESPACE;"]

    def expect(value, kind, conditions):
        text = statements(value)[0].removeprefix("op.value = ")
        name = f"v{len(lines)}"
        checks = " && ".join(f"{name}.{condition}" for condition in conditions)
        lines.append(f"constexpr {kind} {name} = {text} static_assert({checks});")
        return text

    for kind in kinds:
        expect(Activation(kind, 2, 3), "Activation", [f"kind == ActivationKind::{kind}"])
    assert expect(Activation.clip(0, 6), "Activation", ["beta == 6"]) == "clip(0.0f, 6.0f);"
    assert expect(RELU, "Activation", ["alpha == 0", "beta > 3e38f"]) == "relu();"
    fields = [f"{axis}.{name}" for name in ("kernel", "stride", "dilation", "pad") for axis in "yx"]
    uneven = Window((1, 2), (3, 4), (5, 6), (7, 8))
    expect(uneven, "Window", [f"{name} == {value}" for value, name in enumerate(fields, 1)])
    even = Window((3, 3), (2, 2), (1, 1), (1, 1))
    text = expect(even, "Window", ["x.stride == 2", "y.pad == 1", "x.dilation == 1"])
    assert text == "window(3, 3).strided(2).padded(1);"
    command = ["g++", "-std=c++17", "-fsyntax-only", "-I", kernels, "-xc++", "-"]
    check_call(command, input="\n".join(lines))


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("/layer1/layer1.0/conv2/Conv:weights", "layer1_0_conv2"),
        ("/layer1/layer1.0/conv2/Conv:bias", "layer1_0_conv2_bias"),
        ("/layer1/layer1.0/Add_output_0", "layer1_0_add"),
        ("onnx::MatMul_12", "onnx_matmul_12"),
        ("123", "tensor_123"),
        ("猫", "tensor"),
        ("class", "tensor_class"),
    ],
)
def test_names(text, name):
    assert cpp_name(text, "tensor") == name


def test_tensors_may_be_named_alike_or_like_macros(tmp_path):
    def chain(names):
        pairs = zip(names, names[1:], strict=False)  # noqa: RUF007
        nodes = [helper.make_node("Softmax", [x], [y]) for x, y in pairs]
        nodes.append(helper.make_node("Sin", names[-1:], ["y"]))
        return make_model(nodes, {names[0]: [9]}, {"y": [9]}, {})

    emit_bundle(plan_model(chain(["a", "b"])), tmp_path, IDENTITY)
    (stage,) = (tmp_path / "src").glob("model/1_*.cpp")
    defined = check_call(["g++", "-std=gnu++17", "-dM", "-E", "-I", tmp_path / "src", stage])
    macros = re.findall(r"#define ([a-z][a-z0-9_]*) ", defined)
    assert "linux" in macros
    assert [name for name in macros if cpp_name(name, "tensor") == name] == []
    assert_matches_onnxruntime(chain(["a.b", "a_b_2", "a/b", "A b", "frame", "errno", "size_t"]))


def test_a_file_may_read_an_image_that_only_another_file_treats_as_one():
    nodes = [helper.make_node("Conv", ["x", "w"], ["features"], "/backbone/conv/Conv")]
    nodes.append(helper.make_node("Sin", ["features"], ["y"], "/head/wave/Sin"))
    weights = {"w": np.ones((18, 4, 1, 1), np.float32)}
    model = make_model(nodes, {"x": [1, 4, 5, 5]}, {"y": [1, 18, 5, 5]}, weights)
    (head,) = (assert_matches_onnxruntime(model).directory / "src").glob("model/2_*.cpp")
    assert "features.data" in head.read_text() and '"ei/image.h"' in head.read_text()
