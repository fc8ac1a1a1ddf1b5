"""What emit_bundle writes."""

import dataclasses
import difflib
import mmap
import os
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import xxhash
from onnx import helper

from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator.emit import emit_bundle
from edgeinfer.generator.emit.identity import short_prefix
from tests.support.batched import text_model
from tests.support.compiled import (
    IDENTITY,
    assert_matches_onnxruntime,
    check_call,
    compile_objects,
    plan_model,
)
from tests.support.embedded import WITH_PICTURES, small_network
from tests.support.models import make_model
from tests.support.quantised import QuantisedNet

SNAPSHOTS = Path(__file__).parent / "snapshots"


def emit(folder, model=None, target="pi-cm4", identity=IDENTITY, **options):
    return emit_bundle(plan_model(model or small_network(), target, **options), folder, identity)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def int8_block():
    net = QuantisedNet()
    x = net.input((1, 16, 6, 6))
    y = net.conv(net.conv(x, 16, (3, 3), group=16, clip=(0, 6)), 16)
    net.average_pool(net.add(x, y))
    return net.model()


def attention():
    body = """
        [keys] k = Transpose<perm=[0,2,1]>(x)
        [scores] scores = MatMul(x, k)
        [scale] scaled = Mul(scores, temperature)
        [softmax] shares = Softmax(scaled)
        [mix] mixed = MatMul(shares, x)
        [norm] y = LayerNormalization(mixed, gain)
    """
    return text_model("float[2,5,8] x", body, temperature=0.9, gain=np.ones(8))


STAGES = r"src/model/\d.*\.cpp"
EVERYTHING = r"graph\.txt|src/ei/config\.h|src/model/(?!api).*\.cpp|include/net_pi_cm4\.h"
# The model, how it is built, and which of its files are kept.
SNAPSHOT_CASES = {
    "fp32": (small_network, {"identity": WITH_PICTURES}, EVERYTHING),
    "fp16": (small_network, {"target": "pi-5", "precision": "fp16"}, r"src/model/2_.*"),
    "int8": (int8_block, {"target": "pi-5"}, STAGES),
    "attention": (attention, {}, STAGES),
}


@pytest.mark.parametrize("case", SNAPSHOT_CASES)
def test_generated_code_matches_its_snapshot(case, tmp_path):
    """After a change that is meant, run with UPDATE_SNAPSHOTS=1 and review the difference."""
    make, options, wanted = SNAPSHOT_CASES[case]
    emit(tmp_path, make(), **options)
    snapshots = SNAPSHOTS / case
    files = {
        f"{Path(name).name}.snapshot": data.decode()
        for name, data in contents(tmp_path).items()
        if re.fullmatch(wanted, name)
    }
    if os.environ.get("UPDATE_SNAPSHOTS"):
        shutil.rmtree(snapshots, ignore_errors=True)
        snapshots.mkdir()
        for name, text in files.items():
            (snapshots / name).write_text(text)
    assert files and sorted(files) == sorted(path.name for path in snapshots.iterdir())
    for name, text in files.items():
        before = (snapshots / name).read_text().splitlines(keepends=True)
        changes = "".join(difflib.unified_diff(before, text.splitlines(keepends=True), name))
        assert not changes, f"{changes}\nIf this is meant, run again with UPDATE_SNAPSHOTS=1."


def test_the_same_model_gives_the_same_bytes(tmp_path):
    assert emit(tmp_path / "a") == emit(tmp_path / "b")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_retraining_changes_weights_bin_alone(tmp_path):
    emit(tmp_path / "a")
    emit(tmp_path / "b", small_network(seed=1), identity=dataclasses.replace(IDENTITY, source="b"))
    a, b = contents(tmp_path / "a"), contents(tmp_path / "b")
    assert [name for name in a | b if a[name] != b[name]] == ["weights.bin"]


def test_the_structure_hash_ignores_names_but_nothing_that_weights_depend_on(tmp_path):
    def structure(**changes):
        return emit(tmp_path, **changes).structure_hash

    assert structure() == structure(model=small_network(rename=lambda name: f"{name}.x"))
    other_activation = small_network()
    other_activation.graph.node[1].op_type = "Sigmoid"
    hashes = [
        structure(),
        structure(model=small_network(classes=9)),
        structure(model=other_activation),
        structure(target="x86-avx2"),
        structure(input_layout="nhwc"),
        structure(identity=dataclasses.replace(IDENTITY, preprocessing=Preprocessing())),
        structure(identity=dataclasses.replace(IDENTITY, preprocessing=Preprocessing(mean=1))),
        structure(identity=dataclasses.replace(IDENTITY, labels=("a", "b"))),
        structure(identity=dataclasses.replace(IDENTITY, labels=("b", "a"))),
    ]
    assert len(set(hashes)) == len(hashes)


@pytest.mark.parametrize(("target", "alignment"), [("pi-cm4", 64), ("orin-nx", 128)])
def test_weights_bin_is_as_documented(tmp_path, target, alignment):
    constants = {"gain": np.arange(5, dtype=np.float32), "bias": np.full(5, 0.5, np.float32)}
    nodes = [
        helper.make_node("Mul", ["x", "gain"], ["a"]),
        helper.make_node("Add", ["a", "bias"], ["y"]),
    ]
    manifest = emit(tmp_path, make_model(nodes, {"x": [5]}, {"y": [5]}, constants), target)

    data = (tmp_path / "weights.bin").read_bytes()
    assert struct.unpack_from("<8sII32sQQ", data) == (
        b"EIWEIGHT",
        1,
        0x01020304,
        bytes.fromhex(manifest.structure_hash),
        3 * alignment,
        xxhash.xxh64_intdigest(data[64:]),
    )
    assert len(data) == 3 * alignment
    assert [weight.offset for weight in manifest.weights] == [alignment, 2 * alignment]
    stored = {w.name: data[w.offset : w.offset + w.length] for w in manifest.weights}
    assert stored == {name: value.tobytes() for name, value in constants.items()}


def test_emitting_again_leaves_a_mapped_file_whole(tmp_path):
    emit(tmp_path)
    path = tmp_path / "weights.bin"
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        before = mapped[:]
        emit(tmp_path, small_network(seed=1))
        assert mapped[:] == before != path.read_bytes()


def test_a_bundle_holds_only_the_kernels_that_it_uses(tmp_path):
    emit(
        tmp_path,
        make_model([helper.make_node("Softmax", ["x"], ["y"])], {"x": [9]}, {"y": [9]}, {}),
    )
    files = contents(tmp_path / "src")
    assert "ei/ops/softmax.cpp" in files
    assert not [name for name in files if re.search("winograd|preprocess|recurrent", name)]


HOSTILE = [
    '"\n#error\n',
    "*/ /*",
    "\\",
    "??/",
    "${x};$(y)",
    "<script>",
    "\u202e猫",
    "\r\x1b[2J",
    "{{ 1 }}",
]


def test_hostile_names_stay_text(tmp_path):
    def rename(name):
        return "".join(HOSTILE) + name + HOSTILE[2 + len(name) % 2]

    compiled = assert_matches_onnxruntime(small_network(rename=rename))
    assert compiled.manifest.layers[0].name == rename("/conv1/Conv")
    table = (compiled.directory / "graph.txt").read_text()
    assert all(line.isprintable() for line in table.split("\n"))

    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "net.h"\n'
        "int main(void) { return fputs(net_input(0)->name, stdout) < 0; }\n"
    )
    objects = compile_objects(compiled.directory, compiled.program.profile, ["ei", "model"])
    strict = ["-std=c99", "-Wall", "-Werror", "-I", compiled.directory / "include"]
    check_call(["gcc", *strict, "main.c", *objects, "-pthread", "-lm"], cwd=tmp_path)
    check_call(["sh", "-c", "./a.out > name"], cwd=tmp_path)
    assert (tmp_path / "name").read_bytes() == rename("x").encode()


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("resnet50", "resnet50"),
        ("My Model-v2.1", "my_model_v2_1"),
        ("3d", "model_3d"),
        ("class", "model_class"),
        ("math", "model_math"),
        ("immintrin", "model_immintrin"),
        ("arm_neon", "model_arm_neon"),
        ("__x__", "x"),
    ],
)
def test_a_models_name_becomes_an_identifier(name, prefix):
    assert short_prefix(name) == prefix


def test_any_model_name_gives_headers_that_compile_together(tmp_path):
    names = [*HOSTILE, "犬", "int", "stdio", "linux", "time", "x" * 300, "x" * 301, "api", "h"]
    assert len(set(map(short_prefix, names))) == len(names)
    program = plan_model(small_network())
    lines = ["#include <cstdio>"]
    for name in names:
        emit_bundle(program, tmp_path, dataclasses.replace(WITH_PICTURES, name=name))
        lines += [f'#include "{short_prefix(name)}.hpp"']
        lines += [f"static_assert(edgeinfer::{short_prefix(name)}::kOutput0Elements == 10);"]
    command = [
        "g++",
        "-std=gnu++17",
        "-Wall",
        "-Werror",
        "-fsyntax-only",
        "-Iinclude",
        "-xc++",
        "-",
    ]
    check_call(command, input="\n".join(lines), cwd=tmp_path)


@pytest.mark.parametrize("target", ["x86-avx2", pytest.param("pi-cm4", marks=pytest.mark.slow)])
def test_clang_has_no_warning(tmp_path, target):
    """GCC's are errors in every test that compiles."""
    program = plan_model(small_network(), target)
    emit_bundle(program, tmp_path, dataclasses.replace(WITH_PICTURES, debug=True))
    triple = f"{program.profile.architecture}-linux-gnu"
    if not (shutil.which("clang++") and shutil.which(f"{triple}-g++")):
        pytest.skip(f"needs clang++ and the headers of {triple}-g++")
    units = [path.relative_to(tmp_path / "src") for path in (tmp_path / "src").rglob("*.cpp")]
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I.", "-Iinclude"]
    command = ["clang++", f"--target={triple}", *flags, *program.profile.compiler_flags]
    # What does not depend on the instruction set is checked once.
    if target != "pi-cm4":
        units = [unit for unit in units if unit.parts[0] == "model" or unit.name == "cpu.cpp"]
    check_call([*command, "-fsyntax-only", *units], cwd=tmp_path / "src")
