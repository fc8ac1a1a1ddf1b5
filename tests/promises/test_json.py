"""Scripts read these documents. test_releases.py has those of deploy, status and rollback."""

import json

import pytest

from tests.promises.classifier import PRECISIONS
from tests.promises.fields import broken_fields
from tests.support.compiled import check_call
from tests.support.tiny import save_tiny

DOCUMENTS = [
    "bundle/manifest.json",
    "verify.json",
    "bench.json",
    "verified/report.json",
    "timed/report.json",
]


def test_a_field_may_be_added_but_not_removed_or_changed():
    old = {"a": [{"b": 1, "c": None}], "d": "text"}
    assert not broken_fields(old, {"a": [{"b": 2.5, "c": "now", "e": 1}], "d": ""})
    assert broken_fields(old, {"a": [{"b": "1"}], "d": None}) == [".a[].b", ".a[].c", ".d"]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_manifests_reports_and_what_commands_print(precision, stored, upgraded):
    for name in DOCUMENTS:
        old, new = (json.loads((of(precision) / name).read_text()) for of in (stored, upgraded))
        assert not broken_fields(old, new), name
        assert new["format_version"] == old["format_version"], name


def test_the_runner_s_flags_and_report(stored, upgraded, tmp_path):
    def reports(project):
        runner = [project / "bundle/bin/runner", "--weights", project / "bundle/weights.bin"]
        timed = ["--threads", 2, "--runs", 3, "--warmup", 1, "--duration", 0.001, "--layers"]
        files = ["--output", tmp_path / "outputs.bin", "--dump", tmp_path / "layers.bin"]
        lines = check_call([*runner, *timed, "--image", project / "image.bmp", *files])
        lines += check_call([*runner, "--serve"], input="1\n")
        return list(map(json.loads, lines.splitlines()))

    old, new = reports(stored("fp32")), reports(upgraded("fp32"))
    assert not [broken for pair in zip(old, new, strict=True) for broken in broken_fields(*pair)]
    assert new[0]["top_classes"][0]["label"] == old[0]["top_classes"][0]["label"]


def test_tune(today, tmp_path):
    """The model has nothing to tune, so that nothing depends on the clock."""
    released = {
        "model": "net",
        "target": "x86-avx2",
        "device": "local",
        "threads": 1,
        "trials": 0,
        "untried": 0,
        "before_ms": None,
        "after_ms": None,
        "changed_layers": 0,
        "path": None,
    }
    save_tiny(tmp_path / "net.onnx")
    printed = today(tmp_path, "tune --model net.onnx --threads 1 --json").json
    assert not broken_fields({"format_version": 1, "models": [released]}, printed)
