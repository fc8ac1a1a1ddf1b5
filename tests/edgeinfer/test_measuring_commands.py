import json

import numpy as np
import pytest
from click.testing import CliRunner

from edgeinfer._cli import cli
from tests.support.compiled import onnxruntime_outputs
from tests.support.measured import classifier, detector, make_bundle, with_weight
from tests.support.sshd import Sshd

IMAGE = np.random.default_rng(3).normal(size=(1, 3, 12, 12)).astype(np.float32)
LABELS = tuple(f"[red]kind {n}" for n in range(10))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_bundle(tmp_path / "good", classifier, labels=LABELS)
    np.save("image.npy", IMAGE)


def edgeinfer(line, status=0):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_run_prints_the_top_classes_and_saves_the_outputs():
    result = edgeinfer("run good --input image.npy --output out.npz --threads 2")
    logits = onnxruntime_outputs(classifier(), {"image": IMAGE})["logits"][0]
    np.testing.assert_allclose(np.load("out.npz")["logits"][0], logits, atol=1e-5)
    rows = [line for line in result.stdout.splitlines() if "kind" in line]
    assert [row.split("  ")[-1] for row in rows] == [LABELS[n] for n in np.argsort(-logits)[:5]]
    assert f"{np.exp(logits.max()) / np.exp(logits).sum():.1%}" in rows[0]
    assert "random weights" in result.stdout and "directly" in result.stderr


def test_run_names_a_missing_input(tmp_path):
    make_bundle(tmp_path / "two", detector)
    np.save("where.npy", np.zeros((1, 4, 40)))
    assert "'what' (float32 1x1x40)" in edgeinfer("run two --input where.npy", 2).stderr


@pytest.mark.parametrize("typed", ["net", "models/net.onnx", "build/net"])
def test_a_model_in_place_of_a_bundle_is_answered_with_its_bundles(tmp_path, typed):
    make_bundle(tmp_path / "build/net/native", classifier)
    assert "that model's: build/net/native." in edgeinfer(f"verify {typed}", 2).stderr


def test_bench_refuses_a_report_that_it_could_not_write_before_timing():
    said = edgeinfer("bench good --report image.npy/report", 2).stderr
    assert "not a writable folder" in said and "Timing" not in said


def test_verify_passes_and_lists_the_layers():
    shown = edgeinfer("verify good --layers --input image.npy").stdout
    assert "second_node" in shown and "cosine" in shown and "Parity passed" in shown
    assert "random weights" in shown and "given inputs" in shown


def test_verify_fails_with_json_and_a_report_unless_the_settings_allow_it(tmp_path):
    make_bundle(tmp_path / "bad", classifier, with_weight(classifier(), "w2", lambda w: w * 1.01))
    result = edgeinfer("verify bad --json --report out", 1)
    assert json.loads(result.stdout)["devices"][0]["parity"]["first_bad_layer"] == "second_node"
    assert "second_node" in result.stderr
    assert "<h1>Failed</h1>" in (tmp_path / "out" / "report.html").read_text()
    (tmp_path / "edgeinfer.toml").write_text('[models.net]\nsource = "n"\nparity.tolerance = 0.1\n')
    edgeinfer("verify bad")


def test_bench_times_what_was_asked():
    result = edgeinfer("bench good --threads 2 --runs 7 --layers --json")
    (entry,) = json.loads(result.stdout)["devices"]
    timed = entry["benchmark"]
    assert (timed["threads"], len(timed["samples_ms"]), entry["emulated"]) == (2, 7, False)
    assert entry["latency_ms"]["median"] == np.median(timed["samples_ms"]) > 0
    assert timed["layers"][1]["flops"] == 2 * 32 * 32 * 9 * 12 * 12


def test_bench_against_a_baseline(tmp_path):
    shown = edgeinfer(
        "bench good --threads 1 --runs 5 --layers --duration 0.05 --report old"
    ).stdout
    assert "GFLOP/s" in shown and "soak" in shown and "Parity passed" in shown
    report = json.loads((tmp_path / "old" / "report.json").read_text())
    for median, status in ((1e6, 0), (1e-6, 1)):
        report["devices"][0]["benchmark"]["sweep"][0]["latency_ms"].update(median=median, spread=0)
        (tmp_path / "base.json").write_text(json.dumps(report))
        result = edgeinfer("bench good --threads 1 --runs 1 --baseline base.json", status)
        assert "than the baseline" in result.output
    edgeinfer("bench good --threads 2 --runs 1 --baseline old --report kept", 2)
    assert (tmp_path / "kept" / "report.json").exists()


def test_on_a_device_that_is_throttled(tmp_path):
    with Sshd(tmp_path / "board") as board:
        board.replace_tool("vcgencmd", "echo throttled=0x50005")
        (tmp_path / "edgeinfer.toml").write_text(board.settings("board", target="native"))
        lines = edgeinfer("bench good --device board --threads 1 --runs 5").stdout.splitlines()
        assert lines[1].startswith("Throttled: under-voltage")
        assert "Parity passed" in edgeinfer("verify good --device board --layers").stdout
        assert not list(board.home.rglob("current"))
