"""The steps that a staged model has to pass before its release goes into service."""

from collections.abc import Callable

from edgeinfer.checking.accuracy_loss import measure_accuracy_loss
from edgeinfer.checking.parity.limits import BY_LAYER
from edgeinfer.checking.parity.picture import draw_parity
from edgeinfer.core.errors import CheckFailed
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.benchmark import benchmark
from edgeinfer.deploy.benchmark.flags import ENOUGH_RUNS
from edgeinfer.deploy.candidate import CandidateModel, RolloutOptions
from edgeinfer.deploy.release_parity import check_release
from edgeinfer.deploy.report import DeviceReport, Report, compare_with_baseline
from edgeinfer.deploy.staging import Staged
from edgeinfer.deploy.steps import Step


def check_steps(
    staged: Staged,
    model: CandidateModel,
    options: RolloutOptions,
    entry: DeviceReport,
    bytes_sent: Callable[[], int],
    progress: Progress,
) -> list[Step]:
    """They fill `entry` in, and raise CheckFailed."""
    of_model = f" of {entry.model}" if entry.application else ""
    culprit = f"{entry.model}: " if entry.application else ""
    limit, request = model.max_latency_ms, model.accuracy_loss_request

    def check_parity(_: object) -> None:
        run = check_release(staged, model, options.layers, bytes_sent(), progress)
        entry.parity, entry.pictures = run.result, draw_parity(staged, run)
        if not entry.parity.passed:
            raise CheckFailed(culprit + entry.parity.summary)
        entry.price = measure_accuracy_loss(staged, run, request, progress)

    def measure(_: object) -> None:
        entry.benchmark = benchmark(
            staged, duration=options.duration, layers=True, progress=progress
        )

    def check_latency(limit: float) -> None:
        if not options.bench:
            progress.note(
                f"{entry.name} has a latency limit, so a few runs are timed all the same."
            )
            entry.benchmark = benchmark(
                staged, runs=ENOUGH_RUNS, warmup=2, fast_enough_ms=limit, progress=progress
            )
        if entry.latency_ms and entry.latency_ms.median > limit:
            raise CheckFailed(
                f"The {'emulated ' * entry.emulated}median latency{of_model} is "
                f"{entry.latency_ms.median:.4g} ms, and max_latency_ms is {limit:g}. Stop other "
                f"work on the device, try `edgeinfer tune {entry.name}`, or raise the limit."
            )

    def compare(baseline: Report) -> None:
        entry.baseline = compare_with_baseline(entry, baseline)
        if entry.baseline.regressed:
            raise CheckFailed(culprit + entry.baseline.summary)

    depth = " layer by layer" if options.layers or model.manifest.precision in BY_LAYER else ""
    details: tuple[str, ...] = ()
    if data := request.data:
        details = (f"compare with the float model on the {len(data.files)} files in {data.folder}",)
    steps = [Step(f"check parity{of_model}{depth}", check_parity, details)]
    if options.bench:
        steps.append(Step(f"benchmark {entry.model}", measure))
    if limit:
        text = f"check that the median latency{of_model} is at most {limit:g} ms"
        steps.append(Step(text, lambda _: check_latency(limit)))
    if baseline := options.baseline:
        steps.append(Step(f"compare with the baseline{of_model}", lambda _: compare(baseline)))
    return steps
