"""The method, not the figures: turns, stopped processes, checked outputs and paired ratios."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks import engines
from benchmarks.cases import Case, prepare
from benchmarks.chart import chart
from benchmarks.models import find_model
from benchmarks.peers import PEERS
from benchmarks.race import race
from benchmarks.results import Entry, Race, Results
from benchmarks.tables import markdown
from edgeinfer.core.errors import UsageError
from edgeinfer.core.progress import SILENT
from edgeinfer.generator.frontend.builtin import builtin_model
from tests.support.compiled import compile_model

# On each turn it logs its name and the states of the other live contestants.
CONTESTANT = """
import json, os, pathlib, sys
name, folder = sys.argv[1], pathlib.Path(sys.argv[2])
(folder / f"{name}.pid").write_text(str(os.getpid()))
print("{}", flush=True)
for turn, line in enumerate(sys.stdin):
    if name == "crashes" and turn == 2:
        sys.exit("out of luck")
    others = [path.read_text() for path in folder.glob("*.pid") if path.stem != name]
    stats = [pathlib.Path("/proc", pid, "stat") for pid in others]
    states = [stat.read_text().split()[2] for stat in stats if stat.exists()]
    with (folder / "log").open("a") as log:
        print(name, *states, file=log)
    samples = [900] + [100] * (int(line) - 1)
    reply = {"samples_ms": samples, "first_result_ms": 1, "peak_memory_bytes": 2}
    print(json.dumps(reply), flush=True)
"""


def race_of(folder, answers, rounds, expected=(1, 2), is_quantised=False, is_ours=False):
    case = Case("case", folder, {}, {"y": np.float32(expected)}, is_quantised)
    entrants = [
        engines.Engine(
            name,
            is_ours,
            lambda threads, name=name: [sys.executable, "-c", CONTESTANT, name, folder],
            lambda answer=answer: [np.float32(answer)],
        )
        for name, answer in answers.items()
    ]
    return race([(case, engine) for engine in entrants], 1, rounds)


def test_turns_rotate_while_the_others_are_stopped(tmp_path):
    entries = race_of(tmp_path, dict.fromkeys("abc", (1, 2)), rounds=3)
    turns = [line.split() for line in (tmp_path / "log").read_text().splitlines()][-9:]
    assert turns == [[name, "T", "T"] for name in "abcbcacab"]
    assert [entry.rounds_ms for entry in entries] == [[100] * 3] * 3
    assert not any(Path("/proc", pid.read_text()).exists() for pid in tmp_path.glob("*.pid"))


def test_an_engine_that_is_wrong_or_crashes_does_not_count(tmp_path):
    answers = {"right": (1, 2), "wrong": (1, 2.01), "short": (1,), "crashes": (1, 2)}
    right, wrong, short, crashes = race_of(tmp_path, answers, rounds=3)
    assert (right.problem, len(right.rounds_ms)) == ("", 3)
    assert "wrong output" in wrong.problem
    assert "sizes" in short.problem
    assert "out of luck" in crashes.problem


def test_int8_allows_rounding_steps_and_no_more(tmp_path):
    logits = np.float32([10, *np.resize([1, -1], 99)])
    one = np.arange(100) == 5
    answers = {"steps": logits + 0.7 * one, "far": logits + 1.1 * one, "noisy": logits + 0.5}
    steps, far, noisy = race_of(tmp_path, answers, 2, logits, is_quantised=True, is_ours=True)
    assert steps.problem == ""
    assert "is off by 1.1" in far.problem
    assert "signal-to-noise ratio of 9 dB" in noisy.problem


def test_the_ratio_pairs_rounds_with_the_fastest_correct_peer():
    entries = [
        Entry(engine="ours", is_ours=True, rounds_ms=[10, 20, 40]),
        Entry(engine="fast", is_ours=False, rounds_ms=[20, 22, 80]),
        Entry(engine="slow", is_ours=False, rounds_ms=[15, 90, 90]),
        Entry(engine="wrong", is_ours=False, rounds_ms=[1, 1, 1], problem="wrong output"),
    ]
    races = [Race(model="<b>|", threads=1, entries=entries)]
    results = Results(machine="A & B", versions={}, rounds=3, races=races)
    assert json.loads(results.model_dump_json())["races"][0]["speedups"]["ours"]["median"] == 2
    assert r"| \<b>\| |       1 | 20.00 | 22.00 | 90.00 |     – |" in markdown(results)
    assert "wrong output (it took 1.00 ms; threads: 1)" in markdown(results)
    texts = set(ElementTree.fromstring(chart(results)).itertext())
    assert texts >= {"<b>|", "20.0 (2.00×)", "wrong: no valid result"}

    assert "Do not trust" not in markdown(results)
    results.races[0].background_load = 0.9
    assert "Do not trust" in markdown(results)
    assert "Do not trust" in chart(results)


def test_an_avx2_build_meets_held_peers_and_a_baseline_is_no_peer():
    def entry(engine, ms, **fields):
        return Entry(engine=engine, is_ours="ours" in engine, rounds_ms=[ms, ms], **fields)

    entries = [
        entry("ours", 10),
        entry("ours avx2", 20, held_to_avx2=True),
        entry("old", 5, baseline_of="ours"),
        entry("peer", 15),
        entry("peer avx2", 60, held_to_avx2=True),
    ]
    found = Race(model="m", threads=1, entries=entries)
    assert {name: r.median for name, r in found.speedups.items()} == {"ours": 1.5, "ours avx2": 3}
    assert {name: r.median for name, r in found.gains.items()} == {"ours": 0.5}
    assert "0.50 (0.50–0.50)" in markdown(Results(machine="", versions={}, rounds=2, races=[found]))


@pytest.fixture(scope="module")
def open_model(tmp_path_factory):
    model = builtin_model("lenet5").model
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    path = tmp_path_factory.mktemp("a folder") / "digits.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def test_real_engines_agree_on_a_file_with_a_pinned_shape(open_model, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.race._TURN_MS", 1)
    name, make = find_model(f"{open_model}:input=2x1x28x28")
    case = prepare(name, make, tmp_path, SILENT)
    ready = [engines.ours(case, compile_model(make().model).directory)]
    ready += [engines.peer(case, peer) for peer in PEERS if engines.is_installed(peer)]
    if engines.is_installed("openvino"):
        ready.append(engines.peer(case, "openvino", held_to_avx2=True))
    for entry in race([(case, engine) for engine in ready], threads=1, rounds=2):
        assert (entry.problem, len(entry.rounds_ms)) == ("", 2)
        assert min(entry.first_result_ms, entry.peak_memory_bytes) > 0


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("resnet5", "Did you mean 'resnet50'"),
        ("yolo26-shaped", "Did you mean 'yolo26n-shaped'"),
        ("yolo26n-shaped-300", "a multiple of 32"),
        ("absent.onnx", "does not exist"),
        ("absent.tflite", "does not exist"),
        ("{}:input=1x1x28x28@nowhere", "no tensor 'nowhere'"),
        ("{}", "FILE.onnx:input=1x1x320x28"),
        ("{}:inpt=1x1x28x28", "Did you mean 'input'"),
        ("{}:input=1xx1", "write a shape"),
    ],
)
def test_a_bad_model_is_explained(open_model, written, message):
    with pytest.raises(UsageError, match=message):
        find_model(written.format(open_model))[1]()
