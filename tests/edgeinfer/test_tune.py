"""Real builds and real parity, with made-up times in place of measured ones."""

import json
import shutil
from functools import cache

import onnx
import pytest

from edgeinfer import _tune
from edgeinfer._bundle.request import make_request
from edgeinfer._settings import find_settings
from edgeinfer._tune_search import Search
from edgeinfer.core.errors import CheckFailed, UsageError
from edgeinfer.deploy.benchmark.paired import Side, time_in_turns
from edgeinfer.deploy.benchmark.runs import Runs
from edgeinfer.generator.program import Decision
from edgeinfer.generator.tuning import Tuning, read_tuning, write_tuning
from edgeinfer.profiles import host_architecture
from tests.support.compiled import compile_model, plan_model
from tests.support.measured import classifier, here, make_bundle, with_weight


def decision(key, chosen, *candidates):
    return Decision(key, {"block": chosen}, tuple({"block": each} for each in candidates))


def explore(search, cost):
    trials = []
    while trial := search.next_trial():
        trials.append(trial)
        search.record(trial, cost({}), cost(trial))
    return trials


def test_each_layer_gets_its_own_best_and_noise_wins_nothing():
    times = {"a": {1: 10, 2: 7, 3: 5, 4: 4.95}, "b": {1: 10, 2: 9.9, 3: 12}}
    search = Search([[decision("a", 1, 1, 2, 3, 4)], [], [decision("b", 1, 1, 2, 3)]])

    def cost(trial):
        a, b = (times[key][trial.get(key, {"block": 1})["block"]] for key in "ab")
        return [a, 1, b]

    assert len(explore(search, cost)) == 3
    assert search.winners == {"a": {"block": 3}}


def test_layers_that_share_a_key_are_judged_together():
    search = Search([[decision("a", 1, 1, 2)]] * 2)
    explore(search, lambda trial: [5, 20] if trial else [10, 10])
    assert search.winners == {}


def test_two_decisions_of_one_layer_take_turns():
    search = Search([[decision("a", 1, 1, 2, 3), decision("b", 1, 1, 2)]])
    assert [list(trial) for trial in explore(search, lambda trial: [1])] == [["a"], ["b"], ["a"]]


@cache
def compiled_with(tuning):
    return compile_model(classifier(), tuning=json.loads(tuning))


class Workshop:
    """A project whose model has a bad tuning for one layer."""

    def __init__(self, root):
        onnx.save(classifier(), root / "net.onnx")
        (root / "edgeinfer.toml").write_text('[models.net]\nsource = "net.onnx"\n')
        self.settings = find_settings(root)
        self.path = make_request("net", "native", self.settings).tuning_path
        calls = plan_model(classifier()).calls
        self.layer = next(n for n, call in enumerate(calls) if call.name == "second_node")
        (self.decision,) = calls[self.layer].decisions
        self.bad = {self.decision.key: {**self.decision.chosen, "block": 1}}
        write_tuning(Tuning.of(self.bad | {"a layer that has gone": {"rows": 1}}), self.path)
        self.written = self.path.read_text()
        self.reference, self.whole_model_ms = classifier(), 5

    def build(self, model, target, settings, *, bundle, overrides):
        tuning = json.dumps(read_tuning(overrides["tuning"]).layers)
        shutil.rmtree(bundle, ignore_errors=True)
        return make_bundle(bundle, compiled_with(tuning), self.reference)

    def time(self, first, second, threads, turns, layers=False):
        assert first.manifest.structure_hash != second.manifest.structure_hash
        before = [1.0] * len(first.manifest.layers)
        after = [0.5 if n == self.layer else 1.5 for n in range(len(before))]
        return (
            Side([Runs.model_construct(samples_ms=[10], layers_ms=before)]),
            Side([Runs.model_construct(samples_ms=[self.whole_model_ms], layers_ms=after)]),
        )

    def tune(self):
        return _tune.tune_model("net", self.settings, threads=1, budget=0)


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    workshop = Workshop(tmp_path)
    monkeypatch.setattr(_tune, "build_bundle", workshop.build)
    monkeypatch.setattr(_tune, "time_in_turns", workshop.time)
    return workshop


def test_a_bad_choice_is_replaced_and_later_builds_use_the_file(workshop):
    result = workshop.tune()
    assert (result.path, result.trials, result.changed_layers) == (workshop.path, 1, 1)
    assert result.untried > 0
    options = make_request("net", "native", workshop.settings).plan_options()
    assert options.tuning == {workshop.decision.key: workshop.decision.candidates[0]}


def test_nothing_is_kept_unless_the_whole_model_is_faster(workshop):
    workshop.whole_model_ms = 10
    assert workshop.tune().path is None
    assert workshop.path.read_text() == workshop.written


def test_nothing_is_kept_unless_parity_holds(workshop):
    workshop.reference = with_weight(classifier(), "w2", lambda w: w * 1.01)
    with pytest.raises(CheckFailed, match="not kept"):
        workshop.tune()
    assert workshop.path.read_text() == workshop.written


def test_emulation_is_refused_before_anything_is_built_or_contacted(workshop, tmp_path):
    foreign = "pi-cm4" if host_architecture() == "x86_64" else "x86-avx2"
    with pytest.raises(UsageError, match="emulation"):
        _tune.tune_model("net", workshop.settings, target=foreign)
    with (tmp_path / "edgeinfer.toml").open("a") as file:
        file.write('[devices.pi-cm4]\nhost = "127.0.0.1"\nemulator = "qemu-aarch64"\n')
    with pytest.raises(UsageError, match="emulation"):
        _tune.tune_model("net", find_settings(tmp_path), device="pi-cm4")


def test_both_builds_get_the_same_turns_and_runs(tmp_path):
    with here(make_bundle(tmp_path, classifier)) as staged:
        first, second = time_in_turns(staged, staged, 1, 2, layers=True)
        assert len(first.layers_ms) == len(second.layers_ms) == len(staged.manifest.layers)
    runs = [len(turn.samples_ms) for side in (first, second) for turn in side.turns]
    assert runs == runs[:1] * 4
