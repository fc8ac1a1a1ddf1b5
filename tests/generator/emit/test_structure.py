"""The structure hash outlives an upgrade, so the packing must not change behind its back."""

import dataclasses
import json
import os
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from edgeinfer.generator.emit import emit_bundle, structure
from edgeinfer.generator.plan.conv import choose, layer, microkernels
from edgeinfer.profiles import load_profile
from tests.support.compiled import IDENTITY, plan_model
from tests.support.embedded import WITH_PICTURES, small_network
from tests.support.models import make_model
from tests.support.quantised import QuantisedNet

# For each case, its structure hash and the fingerprint of its packed weights. This is a record,
# not a reference: libraries in the field accept any file that bears their hash.
RECORD = Path(__file__).with_name("packings.json")
# One for each instruction set, with and without its dot product and half arithmetic.
TARGETS = ["portable", "pi-cm4", "pi-5", "x86-avx2", "x86-avx512", "x86-avx512-vnni"]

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
# The input, and the layer as a method of QuantisedNet with its arguments.
INTEGER_LAYERS = {
    "stem": ((1, 3, 32, 32), "conv", {"channels": 20, "kernel": (3, 3)}),
    "1x1": ((1, 40, 8, 8), "conv", {"channels": 80}),
    "3x3": ((1, 32, 24, 24), "conv", {"channels": 80, "kernel": (3, 3)}),
    "grouped": ((1, 8, 8, 8), "conv", {"channels": 8, "kernel": (3, 3), "group": 4}),
    "depthwise": ((1, 20, 8, 8), "conv", {"channels": 20, "kernel": (3, 3), "group": 20}),
    "dense": ((1, 9), "dense", {"channels": 21}),
}


def wave(count, step):
    return np.sin(np.arange(1, count + 1) ** 2 * step)


def float_layer(name, writes_halves=False):
    operator, x, shapes, attributes = LAYERS[name]
    constants = {
        f"w{index}": wave(np.prod(shape), index + 0.1).reshape(shape).astype(np.float32)
        for index, shape in enumerate(shapes)
    }
    nodes = [helper.make_node(operator, ["x", *constants], ["y"], **attributes)]
    if writes_halves and operator == "Conv" and len(x) == 4:
        # Only a tensor on its way to another layer is stored as halves.
        constants["next"] = wave(8 * shapes[0][0], 0.7).reshape(8, -1, 1, 1).astype(np.float32)
        nodes.append(helper.make_node("Conv", ["y", "next"], ["z"]))
    return make_model(nodes, {"x": x}, {nodes[-1].output[0]: None}, constants)


def integer_layer(name):
    shape, method, arguments = INTEGER_LAYERS[name]
    net = QuantisedNet()
    getattr(net, method)(net.input(shape), **arguments)
    return net.model()


def fingerprint(program):
    """Moves with any value's place, but hardly with its last bit, which varies between hosts."""
    total = 0.0
    for weight in program.weights:
        values = weight.value.ravel().astype(np.float64)
        total += values @ wave(values.size, 0.37) / (np.abs(values).max() or 1)
    return round(float(total), 3)


def packing(program):
    return [structure.structure_hash(program, IDENTITY)[:12], fingerprint(program)]


def packings(target, precision):
    """Of each layer under each algorithm, whichever the planner prefers today."""
    is_int8 = precision == "int8"
    options = {"precision": precision} if precision.startswith("fp16") else {}
    for name in INTEGER_LAYERS if is_int8 else LAYERS:
        model = integer_layer(name) if is_int8 else float_layer(name, precision == "fp16-fast")
        tunings = {
            f"{name}, {choice['algorithm']}": {decision.key: choice}
            for call in plan_model(model, target, **options).calls
            for decision in call.decisions
            for choice in reversed(decision.candidates)
            if "algorithm" in choice
        }
        for case, tuning in (tunings or {name: {}}).items():
            yield case, packing(plan_model(model, target, tuning=tuning, **options))


def is_repacked_in_secret(before, after):
    return before[0] == after[0] and abs(before[1] - after[1]) > 0.01


@pytest.mark.parametrize(
    ("target", "precision"), [*product(TARGETS, ["fp32", "fp16", "int8"]), ("pi-5", "fp16-fast")]
)
def test_packed_bytes_never_change_under_the_same_hash(monkeypatch, target, precision):
    monkeypatch.setattr(choose, "_HOPELESS", np.inf)
    record, prefix = json.loads(RECORD.read_text()), f"{target}, {precision}, "
    found = {prefix + case: value for case, value in packings(target, precision)}
    known = {case: value for case, value in record.items() if case.startswith(prefix)}
    secret = [c for c in found if c in known and is_repacked_in_secret(known[c], found[c])]
    assert not secret, "A deployed library would misread these. Raise PACKING_VERSION."

    if os.environ.get("UPDATE_SNAPSHOTS"):
        kept = {case: value for case, value in record.items() if case not in known}
        rows = (f"{json.dumps(c)}: {json.dumps(v)}" for c, v in sorted((kept | found).items()))
        RECORD.write_text("{\n" + ",\n".join(rows) + "\n}\n")
        return
    hashes = [{case: value[0] for case, value in each.items()} for each in (found, known)]
    assert hashes[0] == hashes[1], "If the new plans are meant, run with UPDATE_SNAPSHOTS=1."


def test_another_int8_tile_gives_another_hash(monkeypatch):
    model = integer_layer("1x1")
    before = packing(plan_model(model, "pi-5"))
    table = microkernels.microkernels(load_profile("pi-5"))
    narrower = dataclasses.replace(table, int8=dataclasses.replace(table.int8, tile_vectors=2))
    monkeypatch.setattr(layer, "microkernels", lambda profile: narrower)
    after = packing(plan_model(model, "pi-5"))
    assert after[1] != pytest.approx(before[1], abs=0.01)
    assert after[0] != before[0]


def test_an_upgrade_keeps_the_weights_file_unless_it_packs_another_way(tmp_path, monkeypatch):
    program = plan_model(small_network(), "pi-cm4")

    def weights_file(version):
        emit_bundle(program, tmp_path, dataclasses.replace(WITH_PICTURES, version=version))
        return (tmp_path / "weights.bin").read_bytes()

    before = weights_file("1.0")
    assert weights_file("2.0") == before
    monkeypatch.setattr(structure, "PACKING_VERSION", structure.PACKING_VERSION + 1)
    assert weights_file("2.0")[16:48] != before[16:48]
