"""bin/runner, as scripts call it."""

import json
import os
import subprocess

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from edgeinfer.core.tensor_file import read_tensors, write_tensors
from edgeinfer.generator.emit import emit_bundle
from tests.support.compiled import assert_close, check_call, onnxruntime_outputs, plan_model
from tests.support.embedded import INPUT, WITH_PICTURES, compiled_network, small_network


@pytest.fixture(scope="module")
def net():
    return compiled_network()


def refusal(net, *arguments, status=2):
    done = subprocess.run(net.command(*arguments), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr


def test_the_report(net):
    report = net.runner("--threads", 2, "--runs=300", "--warmup", 1, "--layers")
    assert (report["format_version"], report["threads"]) == (1, 2)
    assert report["structure_hash"] == net.manifest.structure_hash
    assert len(report["samples_ms"]) == 300
    assert len(report["layers_ms"]) == len(net.manifest.layers)
    assert min(report["samples_ms"] + report["layers_ms"]) > 0
    assert 0 < report["load_ms"] < report["first_result_ms"]
    # Its own, and not that of the Python process that started it.
    assert 100_000 < report["peak_memory_bytes"] < 20_000_000


def test_a_duration_keeps_it_running(net):
    samples = net.runner("--threads", 1, "--duration", 0.3)["samples_ms"]
    assert len(samples) > 1


def test_threads_default_to_the_affinity_mask(net):
    core = min(os.sched_getaffinity(0))
    assert json.loads(check_call(["taskset", "-c", core, *net.command()]))["threads"] == 1
    # Fewer under a quota or on big and little cores, which test_cores.py covers.
    assert 1 <= net.runner()["threads"] <= len(os.sched_getaffinity(0))


def test_the_default_input_is_fixed_and_not_zero(net, tmp_path):
    for name in "ab":
        net.runner("--output", tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert read_tensors(tmp_path / "a", net.manifest.outputs)[0].all()  # The net has no bias.


def test_serve_answers_each_line(net):
    lines = check_call(net.command("--serve"), input="3\r\n\n1\n").splitlines()
    assert [len(json.loads(line).get("samples_ms", [])) for line in lines] == [0, 3, 1]


def test_a_dump_holds_each_layer_in_onnx_order(net):
    dump = net.dump({"x": INPUT}, threads=2)
    model = small_network()
    inner = [node.output[0] for node in model.graph.node[:-1]]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, inner))
    expected = onnxruntime_outputs(model, {"x": INPUT})
    assert dump.keys() >= {"b", "f", "y"}
    for name in dump.keys() & expected.keys():
        assert_close(dump[name], expected[name], name)


def test_weights_are_found_through_links_and_the_path(net, tmp_path):
    runner = net.directory / "bin" / "runner"
    for folder in ("release/bin", "tools/bin"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "runner").symlink_to(runner)
    (tmp_path / "release/weights.bin").write_bytes(b"the release's own")
    done = subprocess.run([tmp_path / "release/bin/runner"], capture_output=True, text=True)
    assert "not a weights file" in done.stderr
    assert "samples_ms" in check_call([tmp_path / "tools/bin/runner"])
    assert "samples_ms" in check_call(["runner"], cwd=tmp_path, env={"PATH": str(runner.parent)})
    assert "samples_ms" in check_call(["./runner"], cwd=runner.parent)


def flip(at):
    return lambda data: data[:at] + bytes([data[at] ^ 0x10]) + data[at:][1:]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip(0), "magic number"),
        (flip(8), "format version"),
        (lambda data: data[:12] + data[12:16][::-1] + data[16:], "byte order"),
        (flip(47), "structure hash"),
        (flip(48), "wrong size"),
        (flip(56), "checksum"),
        (flip(64), "checksum"),
        (flip(-1), "checksum"),
        (lambda data: b"", "wrong size"),
        (lambda data: data[:40], "wrong size"),
        (lambda data: data[:-1], "wrong size"),
        (lambda data: data + b"\0", "wrong size"),
    ],
)
def test_damaged_weights_are_refused(net, tmp_path, damage, message):
    (tmp_path / "w").write_bytes(damage((net.directory / "weights.bin").read_bytes()))
    assert message in refusal(net, "--weights", tmp_path / "w")


@pytest.mark.parametrize(("classes", "target"), [(9, "native"), (10, "portable")])
def test_weights_of_another_model_or_target_are_refused(net, tmp_path, classes, target):
    emit_bundle(plan_model(small_network(0, classes), target), tmp_path, WITH_PICTURES)
    assert "another model, target" in refusal(net, "--weights", tmp_path / "weights.bin")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--threads", "0"], "from 1 to 64"),
        (["--threads", "65"], "from 1 to 64"),
        (["--runs", "1x"], "whole number"),
        (["--runs"], "needs a value"),
        (["--samples", "2"], "needs --input and --output"),
        (["--duration", "nan"], "takes seconds"),
        (["--layers=no"], "takes no value"),
        (["--\x1b[2J"], "unknown option '--?[2J'"),
        (["--weights", "missing"], "missing: No such file"),
        (["--input", "missing"], "missing: No such file"),
        (["--image", __file__], "BMP"),
        (["--image", "."], "regular file"),
    ],
)
def test_bad_usage_is_explained(net, arguments, message):
    assert message in refusal(net, *arguments)


@pytest.mark.parametrize(
    ("arrays", "damage", "message"),
    [
        ([INPUT], flip(0), "not a tensor file"),
        ([INPUT], flip(8), "format version"),
        ([INPUT], lambda data: data[:-1], "cut short"),
        ([INPUT], lambda data: data + b"\0", "goes on"),
        ([INPUT, INPUT], bytes, "one tensor for each"),
        ([INPUT.astype(np.float64)], bytes, "size is not"),
    ],
)
def test_bad_input_files_are_refused(net, tmp_path, arrays, damage, message):
    write_tensors(tmp_path / "x", arrays)
    (tmp_path / "x").write_bytes(damage((tmp_path / "x").read_bytes()))
    assert message in refusal(net, "--input", tmp_path / "x")


def test_several_samples_give_what_each_gives_alone(net, tmp_path):
    samples = [INPUT, -INPUT, INPUT / 2]
    write_tensors(tmp_path / "x", samples)
    files = ("--input", tmp_path / "x", "--output", tmp_path / "y")
    net.runner("--samples", 3, *files)
    together = read_tensors(tmp_path / "y", net.manifest.outputs * 3)
    np.testing.assert_array_equal(together, [net.run({"x": each})["y"] for each in samples])
    assert "one tensor for each" in refusal(net, "--samples", 2, *files)


def test_a_full_disk_is_an_error(net):
    assert "No space left" in refusal(net, "--output", "/dev/full", status=3)


def test_an_image_gives_top_classes_with_labels(net, tmp_path):
    pixels = np.random.default_rng(3).integers(0, 256, (24, 24, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.bmp")
    x = (pixels.transpose(2, 0, 1)[None] / 255).astype(np.float32)
    scores = onnxruntime_outputs(small_network(), {"x": x})["y"][0]
    probabilities = np.exp(scores) / np.exp(scores).sum()

    best = net.runner("--image", tmp_path / "picture.bmp")["top_classes"]

    assert [found["index"] for found in best] == list(np.argsort(-scores)[:5])
    labels = dict(enumerate(WITH_PICTURES.labels))
    assert any("label" in found for found in best)
    for found in best:
        assert found.get("label") == labels.get(found["index"])
        assert found["probability"] == pytest.approx(probabilities[found["index"]], abs=1e-5)
