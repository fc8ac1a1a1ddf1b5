"""Times the planner's candidates on a device, and keeps those that make the model faster."""

import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from edgeinfer._bundle.build import build_bundle
from edgeinfer._bundle.request import BuildRequest, make_request
from edgeinfer._bundle.source import load_source, plan_model
from edgeinfer._devices import open_device
from edgeinfer._parity_request import parity_arguments
from edgeinfer._settings import Settings
from edgeinfer._tune_search import Search
from edgeinfer.checking.parity import check_parity
from edgeinfer.core.errors import CheckFailed, UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.benchmark.flags import throttling
from edgeinfer.deploy.benchmark.monitor import Monitor
from edgeinfer.deploy.benchmark.paired import time_in_turns
from edgeinfer.deploy.benchmark.result import Telemetry
from edgeinfer.deploy.benchmark.runs import time_runs
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.staging import Staged, staged
from edgeinfer.generator.options import Choice
from edgeinfer.generator.tuning import Tuning, write_tuning
from edgeinfer.profiles import runs_here

_TRIAL_TURNS = 3
_FINAL_TURNS = 8
# The last build, its parity and its longer timing take about as long as this many trials.
_FINAL_TRIALS = 2


class TuneResult(BaseModel):
    model: str
    target: str
    device: str
    threads: int
    trials: int
    # Candidates that the budget left no time for.
    untried: int
    # None when no layer had a faster candidate, so that there was nothing to compare.
    before_ms: float | None = None
    after_ms: float | None = None
    changed_layers: int = 0
    # The tuning file, if it was written.
    path: Path | None = None


def tune_model(
    model: str,
    settings: Settings,
    *,
    device: str | None = None,
    target: str | None = None,
    threads: int | None = None,
    budget: float = 600,
    progress: Progress = SILENT,
) -> TuneResult:
    """Starts from the model's present tuning. `budget` is in seconds; one trial is always made."""
    deadline = time.monotonic() + budget
    target = target or (settings.target_of(device) if device else "native")
    request = make_request(model, target, settings)
    _refuse_emulation(request, device, settings)
    # A file that the settings name need not exist before its first tuning.
    present = dict(request.plan_options().tuning) if request.tuning_path.exists() else {}

    with tempfile.TemporaryDirectory(prefix="edgeinfer-tune-") as folder:

        def overrides(name: str, choices: Mapping[str, Choice]) -> dict[str, Path]:
            path = Path(folder) / f"{name}.toml"
            write_tuning(Tuning.of({**present, **choices}), path)
            return {"tuning": path}

        def build(name: str, choices: Mapping[str, Choice]) -> Path:
            bundle = Path(folder) / name
            return build_bundle(
                model, target, settings, bundle=bundle, overrides=overrides(name, choices)
            )

        search = _start_search(
            make_request(model, target, settings, overrides("plan", {})), progress
        )
        present = {key: choice for key, choice in present.items() if key in search.keys}
        with progress.step(f"Building {request.name} as it is planned now"):
            baseline = build("baseline", {})
        with (
            open_device(device, read_manifest(baseline), settings, progress) as opened,
            staged(opened, baseline, progress) as current,
            _watched(opened, progress),
        ):
            threads = threads or time_runs(current, None).threads
            tuner = _Tuner(current, lambda choices: build("trial", choices), threads, progress)
            trials = tuner.explore(search, deadline)
            result = TuneResult(
                model=request.name,
                target=request.profile.name,
                device=opened.name,
                threads=tuner.threads,
                trials=trials,
                untried=search.untried,
                changed_layers=len(search.winners),
            )
            if search.winners and tuner.confirm(search.winners, settings, result):
                tuning = Tuning.of(present | search.winners)
                facts = result.model_dump(include={"device", "threads", "before_ms", "after_ms"})
                write_tuning(tuning.model_copy(update=facts), request.tuning_path)
                result.path = request.tuning_path
    return result


def _refuse_emulation(request: BuildRequest, device: str | None, settings: Settings) -> None:
    profile = request.profile
    if device is None and not runs_here(profile.architecture, profile.cpu_features):
        cause = f"This machine runs {profile.name} only under emulation"
    elif device is not None and settings.devices[device].emulator:
        cause = f"{device} runs under emulation"
    else:
        return
    raise UsageError(f"{cause}, whose times say nothing about a board. Tune on the board itself.")


def _start_search(request: BuildRequest, progress: Progress) -> Search:
    program = plan_model(load_source(request, progress).model, request, progress)
    return Search([call.decisions for call in program.calls])


@contextmanager
def _watched(device: Device, progress: Progress) -> Iterator[None]:
    """Warns afterwards if the device throttled."""
    monitor = Monitor(device)
    before = monitor.read()
    yield
    if causes := throttling(Telemetry(before=before, during=[], after=monitor.read())):
        progress.warn(
            f"{device.name} was throttled ({', '.join(causes)}), which can mislead tuning. "
            "Mend its power or cooling, and tune again."
        )


class _Tuner:
    def __init__(
        self,
        current: Staged,
        build: Callable[[Mapping[str, Choice]], Path],
        threads: int,
        progress: Progress,
    ) -> None:
        self.threads = threads
        self._current = current
        self._build = build
        self._progress = progress

    def explore(self, search: Search, deadline: float) -> int:
        """Returns the number of trials."""
        trials, longest = 0, 0.0
        while search.untried:
            started = time.monotonic()
            if trials and started + (1 + _FINAL_TRIALS) * longest > deadline:
                break
            trial = search.next_trial()
            trials += 1
            with (
                self._progress.step(
                    f"Trial {trials}: {len(trial)} candidates, {search.untried} left"
                ),
                staged(self._current.device, self._build(trial)) as tried,
            ):
                before, after = time_in_turns(
                    self._current, tried, self.threads, _TRIAL_TURNS, layers=True
                )
            search.record(trial, before.layers_ms, after.layers_ms)
            longest = max(longest, time.monotonic() - started)
        return trials

    def confirm(
        self, winners: Mapping[str, Choice], settings: Settings, result: TuneResult
    ) -> bool:
        """Whether the whole model is faster with `winners`. Puts both times in `result`."""
        with self._progress.step("Building with the best candidates"):
            bundle = self._build(winners)
        with staged(self._current.device, bundle, self._progress) as tuned:
            inputs, limits = parity_arguments(tuned.manifest, settings)
            parity = check_parity(tuned, inputs=inputs, limits=limits, progress=self._progress)
            if not parity.passed:
                raise CheckFailed(
                    f"The tuning was not kept. {parity.summary}\n"
                    "See whether `edgeinfer verify` passes without it."
                )
            with self._progress.step("Timing the whole model, before and after"):
                before, after = time_in_turns(self._current, tuned, self.threads, _FINAL_TURNS)
        result.before_ms, result.after_ms = round(before.median_ms, 4), round(after.median_ms, 4)
        return after.beats(before)
