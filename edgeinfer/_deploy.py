"""The whole of a deploy: build, roll out to every device, report."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from edgeinfer._deploy_plan import plan_deploy
from edgeinfer._devices import interaction_for
from edgeinfer._settings import Settings
from edgeinfer.core.errors import EdgeinferError, ToolError, UsageError
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.candidate import Candidate, RolloutOptions
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.fleet import for_each
from edgeinfer.deploy.report import (
    Report,
    default_directory,
    read_report,
    require_writable,
    write_report,
)
from edgeinfer.deploy.rollout import Outcome, begin_outcomes, roll_out


@dataclass(frozen=True)
class Deployment:
    # One for each device and model.
    outcomes: list[Outcome]
    report: Report
    # The pages written; the first has every device. A dry run writes none.
    pages: list[Path]

    @property
    def exit_status(self) -> int:
        return max(outcome.exit_status for outcome in self.outcomes)


def deploy_devices(
    names: Sequence[str],
    settings: Settings,
    *,
    model: str | None = None,
    bundle: Path | None = None,
    emulate: bool = False,
    report: Path | None = None,
    canary: int = 0,
    bench: bool = True,
    layers: bool | None = None,
    dry_run: bool = False,
    baseline: Path | None = None,
    duration: float | None = None,
    allow_new_structure: bool = False,
    progress: Progress = SILENT,
) -> Deployment:
    """Raises for what stops every device. One device's failure is in the result."""
    conflicts = {
        "Name at least one device.": not names,
        "Give --model or --bundle, not both.": model and bundle,
        "--baseline and --duration need the benchmark that --no-bench leaves out.": not bench
        and (baseline or duration),
        "Emulated times cannot be compared. Use --baseline with a device.": emulate and baseline,
        "--canary takes a number of devices.": canary < 0,
    }
    for message in filter(conflicts.get, conflicts):
        raise UsageError(message)
    if not dry_run:
        require_writable(report or settings.root / "reports")
    earlier = read_report(baseline) if baseline else None
    options = RolloutOptions(bench, duration, earlier, allow_new_structure, dry_run, layers)
    with tempfile.TemporaryDirectory(prefix="edgeinfer-", ignore_cleanup_errors=True) as scratch:
        emulate_in = Path(scratch) if emulate else None
        plan = plan_deploy(
            names, settings, model=model, bundle=bundle, emulate_in=emulate_in, progress=progress
        )
        outcomes = _roll_out_fleet(plan, canary, options, progress)
    whole = Report(devices=[outcome.entry for outcome in outcomes])
    try:
        pages = [] if dry_run else _write_reports(whole, names, settings, report)
    except UsageError as error:
        done = "".join(f"\n  {e.model} on {e.name}: {e.outcome}" for e in whole.devices)
        raise ToolError(f"{error}\nThe deploy itself had ended:{done}") from error
    return Deployment(outcomes, whole, pages)


def _roll_out_fleet(
    plan: dict[Device, list[Candidate]], canary: int, options: RolloutOptions, progress: Progress
) -> list[Outcome]:
    by_release = {
        device: [begin_outcomes(device, each) for each in plan[device]] for device in plan
    }
    outcomes = {device: list(chain(*by_release[device])) for device in plan}
    interaction = interaction_for(progress)

    def fail(own: list[Outcome], error: EdgeinferError) -> None:
        for outcome in own:
            outcome.fail(error)

    def work(device: Device) -> None:
        try:
            device.connect(interaction, progress)
        except EdgeinferError as error:
            fail(outcomes[device], error)
            return
        for candidate, own in zip(plan[device], by_release[device], strict=True):
            try:
                roll_out(device, candidate, options, own, progress)
            except EdgeinferError as error:
                fail(own, error)
            except OSError as error:
                fail(own, ToolError(f"On this machine: {error}"))

    first, rest = list(plan)[:canary], list(plan)[canary:]
    for_each(first, work)
    failed = [each.name for each in first if any(o.exit_status for o in outcomes[each])]
    if failed:
        for outcome in (outcome for device in rest for outcome in outcomes[device]):
            outcome.skip(f"Not tried, because the canary failed on {', '.join(failed)}.")
    else:
        for_each(rest, work)
    return [outcome for each in outcomes.values() for outcome in each]


def _write_reports(
    whole: Report, typed: Sequence[str], settings: Settings, directory: Path | None
) -> list[Path]:
    """By default each device gets a report of its own, and a fleet one with them side by side."""
    if directory:
        return [write_report(whole, directory)]
    reports = []
    for name in dict.fromkeys(entry.name for entry in whole.devices):
        own = [entry for entry in whole.devices if entry.name == name]
        reports.append((name, whole.model_copy(update={"devices": own})))
    if len(reports) > 1:
        reports.insert(0, (typed[0] if len(typed) == 1 else "fleet", whole))
    return [write_report(each, default_directory(settings.root, name)) for name, each in reports]
