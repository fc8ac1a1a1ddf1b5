"""The structure hash outlives an upgrade, so the packing must not change behind its back."""

import dataclasses

import numpy as np
import pytest
from onnx import helper

from edgeinfer.generator.emit import emit_bundle, structure
from edgeinfer.generator.plan.conv import choose
from tests.support.compiled import plan_model
from tests.support.embedded import WITH_PICTURES, small_network
from tests.support.models import make_model

# What each packing version gave. These are a record, not a reference: programs in the field rely
# on them. A new case may be added; a changed figure needs a new PACKING_VERSION.
FINGERPRINTS = {
    1: {
        "stem, direct": -7.44,
        "7x7 stem, direct": -30.002,
        "7x7 stem, winograd-3x1": -20.422,
        "3x3, direct": -62.965,
        "3x3, winograd-2x2": 51.864,
        "3x3, winograd-2x4": 0.719,
        "3x3, winograd-4x4": 90.751,
        "strided, direct": -62.965,
        "strided, winograd-2x2": 65.561,
        "strided, winograd-4x4": -71.303,
        "grouped, direct": -7.575,
        "grouped, winograd-2x2": -3.435,
        "grouped, winograd-2x4": -8.024,
        "grouped, winograd-4x4": 8.443,
        "depthwise": -3.488,
        "3-D": 3.076,
        "transposed, direct": 4.976,
        "dense, direct": -8.287,
        "LSTM, direct": 14.843,
        "GRU, direct": -3.108,
    }
}

# The operator, its input, its constants and its attributes.
LAYERS = {
    "stem": ("Conv", (1, 3, 32, 32), [(20, 3, 3, 3), (20,)], {}),
    "7x7 stem": ("Conv", (1, 3, 64, 64), [(20, 3, 7, 7), (20,)], {"strides": [2, 2]}),
    "3x3": ("Conv", (1, 32, 24, 24), [(44, 32, 3, 3), (44,)], {}),
    "strided": ("Conv", (1, 32, 48, 48), [(44, 32, 3, 3), (44,)], {"strides": [2, 2]}),
    "grouped": ("Conv", (1, 8, 8, 8), [(8, 2, 3, 3), (8,)], {"group": 4}),
    "depthwise": ("Conv", (1, 10, 8, 8), [(10, 1, 3, 3), (10,)], {"group": 10}),
    "3-D": ("Conv", (1, 2, 4, 4, 4), [(3, 2, 2, 2, 2), (3,)], {}),
    "transposed": ("ConvTranspose", (1, 4, 6, 6), [(4, 6, 4, 4), (6,)], {"strides": [2, 2]}),
    "dense": ("Gemm", (1, 9), [(9, 21), (21,)], {}),
    "LSTM": ("LSTM", (3, 1, 5), [(1, 16, 5), (1, 16, 4), (1, 32)], {"hidden_size": 4}),
    "GRU": ("GRU", (3, 1, 5), [(1, 12, 5), (1, 12, 4), (1, 24)], {"hidden_size": 4}),
}


def wave(count, step):
    return np.sin(np.arange(1, count + 1) ** 2 * step)


def fingerprint(program):
    """Moves with any value's place, but hardly with its last bit, which varies between hosts."""
    return sum(float(w.value.ravel() @ wave(w.value.size, 0.37)) for w in program.weights)


def fingerprints(name):
    """Of the layer under each algorithm, whichever the planner prefers today."""
    operator, x, shapes, attributes = LAYERS[name]
    constants = {
        f"w{index}": wave(np.prod(shape), index + 0.1).reshape(shape).astype(np.float32)
        for index, shape in enumerate(shapes)
    }
    node = helper.make_node(operator, ["x", *constants], ["y"], **attributes)
    model = make_model([node], {"x": x}, {"y": None}, constants)
    program = plan_model(model, "pi-cm4")
    tunings = {
        f"{name}, {choice['algorithm']}": {decision.key: choice}
        for call in program.calls
        for decision in call.decisions
        for choice in reversed(decision.candidates)
        if "algorithm" in choice
    }
    return {
        case: fingerprint(plan_model(model, "pi-cm4", tuning=tuning))
        for case, tuning in (tunings or {name: {}}).items()
    }


def test_weights_are_packed_as_this_packing_version_always_has(monkeypatch):
    monkeypatch.setattr(choose, "_HOPELESS", np.inf)
    found = {case: value for name in LAYERS for case, value in fingerprints(name).items()}
    assert found == pytest.approx(FINGERPRINTS[structure.PACKING_VERSION], abs=0.01)


def test_an_upgrade_keeps_the_weights_file_unless_it_packs_another_way(tmp_path, monkeypatch):
    program = plan_model(small_network(), "pi-cm4")

    def weights_file(version):
        emit_bundle(program, tmp_path, dataclasses.replace(WITH_PICTURES, version=version))
        return (tmp_path / "weights.bin").read_bytes()

    before = weights_file("1.0")
    assert weights_file("2.0") == before
    monkeypatch.setattr(structure, "PACKING_VERSION", structure.PACKING_VERSION + 1)
    assert weights_file("2.0")[16:48] != before[16:48]
