"""What a debug build catches."""

import dataclasses
import json
import subprocess

import numpy as np
import pytest
from onnx import helper

from edgeinfer.core.tensor_file import write_tensors
from tests.support.compiled import IDENTITY, compile_program, plan_model
from tests.support.models import make_model

DEBUG = dataclasses.replace(IDENTITY, debug=True)
SHAPE = (1, 1 << 16)


def planned():
    """`kept` has to outlive the second layer."""
    nodes = [
        helper.make_node("Softmax", ["x"], ["kept"], "first"),
        helper.make_node("Add", ["x", "bias"], ["other"], "second"),
        helper.make_node("Mul", ["kept", "other"], ["y"], "third"),
    ]
    bias = np.linspace(1, 2, SHAPE[1], dtype=np.float32)
    model = make_model(nodes, {"x": SHAPE}, {"y": SHAPE}, {"bias": bias})
    program = plan_model(model, disabled=frozenset({"fuse_elementwise"}))
    assert [call.name for call in program.calls] == ["first", "second", "third"]
    return program


@pytest.fixture(scope="module")
def healthy():
    return compile_program(planned(), DEBUG)


def run(compiled, x):
    write_tensors(compiled.directory / "x", [np.asarray(x, np.float32)])
    command = compiled.command("--threads", 2, "--runs", 2, "--input", compiled.directory / "x")
    return subprocess.run(command, capture_output=True, text=True)


def test_a_sound_plan_passes_and_its_pages_are_counted(healthy):
    done = run(healthy, np.ones(SHAPE))
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    tensor = SHAPE[1] * 4 // report["page_bytes"]
    tensors = {"first": (1, 0, 1), "second": (1, 1, 1), "third": (2, 0, 1)}
    assert [pages["layer"] for pages in report["pages"]] == list(tensors)
    for pages in report["pages"]:
        for space, count in zip(
            ("arena", "weights", "caller"), tensors[pages["layer"]], strict=True
        ):
            # A tensor that starts inside a page lies on one more.
            assert count * tensor <= pages[space] <= count * (tensor + 1)


def test_it_stops_at_the_layer_that_makes_a_nan(healthy):
    x = np.zeros(SHAPE)
    x[0, -1] = -np.inf  # The third layer then multiplies it by zero.
    done = run(healthy, x)
    assert (done.returncode, done.stdout) == (1, "")
    assert "layer 2 (third) is the first to give NaN, from inputs that hold none" in done.stderr


def test_it_says_when_the_nan_came_from_the_caller(healthy):
    x = np.ones(SHAPE)
    x[0, 5] = np.nan
    assert "(first) is the first to give NaN, from the model's input" in run(healthy, x).stderr


def test_a_plan_that_reuses_space_too_early_is_caught():
    program = planned()
    kept, other = (call.writes[0][1].buffer for call in program.calls[:2])
    other.offset = kept.offset
    done = run(compile_program(program, DEBUG), np.ones(SHAPE))
    assert done.returncode == 1
    assert "layer 2 (third) needs kept, whose arena space went to layer 1 (second)" in done.stderr


def test_a_kernel_that_writes_where_it_should_not_is_caught():
    program = planned()
    first, second, _ = program.calls
    own, kept = second.writes[0][1].buffer, first.writes[0][1].buffer
    astray = (kept.offset - own.offset) // 4
    output = dataclasses.replace(second.op.output, offset=astray)
    second.op = dataclasses.replace(second.op, output=output)
    done = run(compile_program(program, DEBUG), np.ones(SHAPE))
    assert done.returncode == 1
    assert "layer 2 (third) needs kept, which has changed since layer 0 wrote it" in done.stderr
