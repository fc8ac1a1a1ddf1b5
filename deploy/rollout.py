"""One model onto one device: preflight, push, parity, benchmark, and only then the switch."""

from dataclasses import dataclass, field

from edgeinfer.checking.accuracy_loss import measure_accuracy_loss
from edgeinfer.core.errors import CheckFailed, DeviceError, EdgeinferError
from edgeinfer.core.figures import size_text
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.benchmark import benchmark
from edgeinfer.deploy.benchmark.flags import ENOUGH_RUNS
from edgeinfer.deploy.candidate import Candidate, RolloutOptions
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.facts import Facts
from edgeinfer.deploy.preflight import preflight, require_disk_space
from edgeinfer.deploy.release_parity import check_release
from edgeinfer.deploy.releases import store, upkeep
from edgeinfer.deploy.releases.history import History, Record, read_history, require_same_structure
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.lock import locked
from edgeinfer.deploy.releases.switch import health_problem, settled_history, switch
from edgeinfer.deploy.report import BuildInfo, DeviceReport, compare_with_baseline
from edgeinfer.deploy.staging import Staged, push


@dataclass
class Outcome:
    """Filled in as the steps pass, so that a failure keeps what came before it."""

    entry: DeviceReport
    exit_status: int = 0
    bytes_sent: int = 0
    # What a dry run would have done.
    plan: list[str] = field(default_factory=list)

    @classmethod
    def begin(cls, device: Device, candidate: Candidate) -> "Outcome":
        manifest = candidate.manifest
        return cls(
            DeviceReport(
                name=device.name,
                model=manifest.model,
                emulated=bool(device.emulator),
                build=BuildInfo.of(manifest),
            )
        )

    def fail(self, error: EdgeinferError) -> None:
        self.entry.outcome, self.entry.error = "failed", str(error)
        self.exit_status = error.exit_status

    def skip(self, reason: str) -> None:
        self.entry.outcome, self.entry.error = "skipped", reason


def roll_out(
    device: Device,
    candidate: Candidate,
    options: RolloutOptions,
    outcome: Outcome,
    progress: Progress,
) -> None:
    manifest, record = candidate.manifest, candidate.record()
    with progress.step(f"Preflight on {device.name}"):
        facts = preflight(device, manifest, progress)
    directory = ModelDirectory.under(facts.directory, device, manifest.model)
    if options.dry_run:
        _rehearse(directory, facts, candidate, options, outcome)
        return
    with locked(directory):
        history = settled_history(directory, candidate.hooks, progress)
        if not options.allow_new_structure:
            require_same_structure(record, history, device.name)
        staged, outcome.bytes_sent = push(
            directory, manifest, candidate.bundle, candidate.items, progress
        )
        try:
            _examine(staged, candidate, options, outcome, progress)
        except CheckFailed as error:
            kept = f"Release {history.current} stays" if history.current else "Nothing was put"
            raise CheckFailed(f"{error}\n{kept} in service.") from None
        _put_in_service(directory, staged, candidate, record, history, outcome.entry, progress)
        try:
            upkeep.prune(directory, candidate.keep_releases)
        except DeviceError as error:
            progress.warn(f"The release is in service, but old ones were not removed: {error}")


def _examine(
    staged: Staged,
    candidate: Candidate,
    options: RolloutOptions,
    outcome: Outcome,
    progress: Progress,
) -> None:
    entry = outcome.entry
    run = check_release(staged, candidate, options.layers, outcome.bytes_sent, progress)
    entry.parity = run.result
    if not entry.parity.passed:
        raise CheckFailed(entry.parity.summary)
    entry.price = measure_accuracy_loss(staged, run, candidate.accuracy_loss_request, progress)
    limit = candidate.max_latency_ms
    if options.bench:
        entry.benchmark = benchmark(
            staged, duration=options.duration, layers=True, progress=progress
        )
    elif limit:
        progress.note(f"{entry.name} has a latency limit, so a few runs are timed all the same.")
        entry.benchmark = benchmark(
            staged, runs=ENOUGH_RUNS, warmup=2, fast_enough_ms=limit, progress=progress
        )
    if limit and entry.latency_ms and entry.latency_ms.median > limit:
        raise CheckFailed(
            f"The {'emulated ' * entry.emulated}median latency is {entry.latency_ms.median:.4g} "
            f"ms, and max_latency_ms is {limit:g}. Stop other work on the device, try "
            f"`edgeinfer tune {entry.name}`, or raise the limit."
        )
    if options.baseline:
        entry.baseline = compare_with_baseline(entry, options.baseline)
        if entry.baseline.regressed:
            raise CheckFailed(entry.baseline.summary)


def _put_in_service(
    directory: ModelDirectory,
    staged: Staged,
    candidate: Candidate,
    record: Record,
    history: History,
    entry: DeviceReport,
    progress: Progress,
) -> None:
    same = _same_release(history, record)
    if same and upkeep.is_made_of(directory, same, candidate.items):
        if candidate.hooks.health_check and (problem := health_problem(directory, candidate.hooks)):
            raise CheckFailed(
                f"Release {same} is already in service on {entry.name}, but {problem}"
            )
        entry.outcome, entry.release = "unchanged", same
        return
    name = history.next_name(record)
    with progress.step(f"Putting release {name} in service on {entry.name}"):
        upkeep.write_record(directory, staged.root, record)
        switch(directory, name, history.current, candidate.hooks, staged=staged.root)
    is_remote = directory.device.is_remote
    entry.outcome, entry.release = ("deployed", name) if is_remote else ("emulated", None)


def _same_release(history: History, record: Record) -> str | None:
    in_service = history.in_service
    return history.current if in_service and in_service.digest == record.digest else None


def _rehearse(
    directory: ModelDirectory,
    facts: Facts,
    candidate: Candidate,
    options: RolloutOptions,
    outcome: Outcome,
) -> None:
    """Makes every check that needs nothing written, and lists the rest."""
    device, record, hooks = directory.device, candidate.record(), candidate.hooks
    history = read_history(directory)
    if not options.allow_new_structure:
        require_same_structure(record, history, device.name)
    transfers = store.survey(directory, candidate.items)
    needed = sum(transfer.remaining for transfer in transfers)
    require_disk_space(device, facts.free_disk_bytes, needed, candidate.manifest)

    plan = outcome.plan
    if history.locked_by:
        plan.append(f"stop, if {history.locked_by} still holds the lock")
    elif history.is_unconfirmed:
        plan.append("undo a switch that was never confirmed")
    plan += [f"send {each.item.path} ({size_text(each.remaining)})" for each in transfers]
    depth = " layer by layer" if options.layers or candidate.manifest.precision == "int8" else ""
    plan.append(f"check parity{depth}" + (" and benchmark" if options.bench else ""))
    if data := candidate.accuracy_loss_request.data:
        plan.append(f"compare with the float model on the {len(data.files)} files in {data.folder}")
    if candidate.max_latency_ms:
        plan.append(f"check that the median latency is at most {candidate.max_latency_ms:g} ms")
    if options.baseline:
        plan.append("compare with the baseline")
    same = None if transfers else _same_release(history, record)
    name = same or history.next_name(record)
    if same:
        plan.append(f"leave release {name} in service")
    else:
        replaced = f", in place of {history.current}" if history.current else ""
        plan.append(f"put release {name} in service{replaced}")
        plan += [f"restart: {hooks.restart}"] if hooks.restart else []
        history = history.after_adding(name, record)
    plan += [f"check health: {hooks.health_check}"] if hooks.health_check else []
    plan += [f"remove release {old}" for old in history.surplus(candidate.keep_releases)]
    outcome.entry.outcome, outcome.entry.release = "planned", name
