"""python -m benchmarks"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from benchmarks import engines
from benchmarks.cases import Case, in_precisions, prepare
from benchmarks.chart import chart
from benchmarks.command import precision_option, rounds_option, run, work_option
from benchmarks.convert import can_run
from benchmarks.machine import BackgroundLoad, describe_machine, versions
from benchmarks.models import MODEL_HELP, find_models
from benchmarks.peers import PEERS
from benchmarks.race import race
from benchmarks.results import Entry, Race, Results
from benchmarks.server import EngineFailed
from benchmarks.tables import markdown
from benchmarks.varying import entrants as varying
from benchmarks.varying.workloads import GROUPS, WORKLOAD_HELP, WORKLOADS
from edgeinfer._console import TerminalProgress, print_text
from edgeinfer.core.errors import CheckFailed, EdgeinferError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.profiles import load_profile


@click.command(epilog=f"{MODEL_HELP}\n\n{WORKLOAD_HELP}")
@click.argument("models", nargs=-1)
@click.option(
    "--target",
    "targets",
    multiple=True,
    help="Ours to time; repeatable. Default: native, and x86-avx2 where it runs.",
)
@click.option(
    "--engine",
    "peers",
    multiple=True,
    type=click.Choice([*PEERS, "none"]),
    help="A peer to time; repeatable. Default: all that are installed.",
)
@click.option(
    "--threads",
    "thread_counts",
    multiple=True,
    type=click.IntRange(min=1),
    help="Repeatable. Default: 1, and one for each CPU.",
)
@precision_option("fp32, and fp16-fast on a CPU with half arithmetic")
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="Another version's edgeinfer program, whose builds race too.",
)
@rounds_option
@click.option("--disable", multiple=True, help="Build without this optimisation; repeatable.")
@work_option
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="reports/benchmarks",
    show_default=True,
    help="Where results.json, results.md and latency.svg go.",
)
def main(
    models: tuple[str, ...],
    targets: tuple[str, ...],
    peers: tuple[str, ...],
    thread_counts: tuple[int, ...],
    precisions: tuple[str, ...],
    baseline: Path | None,
    rounds: int,
    disable: tuple[str, ...],
    work: Path,
    output: Path,
) -> None:
    """Time edgeinfer and other engines in turns, on this machine, and check every output.

    Each of MODELS is a name, a group or a file. The default is `all text speech`.
    """
    progress = TerminalProgress()
    models = models or ("all", *GROUPS)
    names = dict.fromkeys(name for each in models for name in GROUPS.get(each, [each]))
    makers = find_models(name for name in names if name not in WORKLOADS)
    chosen_peers = _installed_peers(peers, progress)
    chosen_targets = _runnable_targets(targets)
    if "fp16-fast" in precisions and not engines.has_half_arithmetic():
        raise UsageError("This CPU has no half-precision arithmetic. `make race-arm` needs none.")
    precisions = precisions or ("fp32", "fp16-fast")[: 1 + engines.has_half_arithmetic()]
    to_hold = chosen_peers if "x86-avx2" in chosen_targets and engines.has_more_than_avx2() else []
    entrants = [(peer, False) for peer in chosen_peers]
    entrants += [(peer, True) for peer in to_hold if peer in engines.AVX2_SWITCHES]
    results = Results(
        machine=describe_machine(),
        versions=versions(["edgeinfer", *(PEERS[peer].package for peer in chosen_peers)]),
        not_held_to_avx2=[peer for peer in to_hold if peer not in engines.AVX2_SWITCHES],
        rounds=rounds,
    )

    def fields() -> Iterator[tuple[Case, list[engines.Engine], list[Entry]]]:
        for name, make in makers.items():
            for case in in_precisions(prepare(name, make, work, progress), precisions):
                yield case, *_engines(case, chosen_targets, entrants, baseline, disable, progress)
        for name in filter(WORKLOADS.__contains__, names):
            yield _published(name, work, chosen_targets, chosen_peers, disable, progress)

    for case, ready, failed in fields():
        for threads in dict.fromkeys(thread_counts or (1, len(os.sched_getaffinity(0)))):
            with progress.step(f"Timing {case.label} on {threads} thread{'s' * (threads > 1)}"):
                background = BackgroundLoad()
                entries = race([(case, engine) for engine in ready], threads, rounds) + failed
                load = background.cpus()
            results.races.append(
                Race(model=case.label, threads=threads, entries=entries, background_load=load)
            )
            _save(results, output)

    print_text(markdown(results).rstrip())
    progress.note(f"The results are in {output}.")
    if any(entry.is_ours and entry.problem for each in results.races for entry in each.entries):
        raise CheckFailed("edgeinfer failed on a model; see the list above.")


def _engines(
    case: Case,
    targets: dict[str, str],
    peers: list[tuple[str, bool]],
    baseline: Path | None,
    disable: tuple[str, ...],
    progress: Progress,
) -> tuple[list[engines.Engine], list[Entry]]:
    """Those that are ready, and those that failed on the way."""
    ready: list[engines.Engine] = []
    failed: list[Entry] = []
    for profile, target in targets.items():
        with _noting_failure(profile, failed, progress):
            ready.append(engines.ours(case, engines.build(case, target, progress, disable)))
        try:
            if baseline:
                with progress.step(f"Building the baseline for {profile}"):
                    ready.append(engines.baseline(case, target, baseline.absolute()))
        except EngineFailed as error:
            failed.append(Entry(engine=f"baseline {profile}", is_ours=False, problem=str(error)))
    for peer, is_held in peers:
        try:
            if can_run(case, peer):
                ready.append(engines.peer(case, peer, held_to_avx2=is_held))
        except EngineFailed as error:
            failed.append(Entry(engine=peer, is_ours=False, problem=str(error)))
    return ready, failed


def _published(
    name: str,
    work: Path,
    targets: dict[str, str],
    peers: list[str],
    disable: tuple[str, ...],
    progress: Progress,
) -> tuple[Case, list[engines.Engine], list[Entry]]:
    with progress.step(f"Preparing {name}"):
        workload = WORKLOADS[name]()
        case = varying.prepare(name, workload, work)
    ready: list[engines.Engine] = []
    failed: list[Entry] = []
    for profile, target in targets.items():
        with _noting_failure(profile, failed, progress):
            ready += varying.ours(case, workload, target, progress, disable)
    return case, ready + [varying.peer(case, workload)] * (varying.PEER in peers), failed


@contextmanager
def _noting_failure(profile: str, failed: list[Entry], progress: Progress) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except EdgeinferError as error:
        progress.warn(str(error))
        failed.append(Entry(engine=f"edgeinfer {profile}", is_ours=True, problem=str(error)))


def _installed_peers(asked: tuple[str, ...], progress: Progress) -> list[str]:
    wanted = [peer for peer in PEERS if peer in asked or not asked]
    for peer in wanted:
        if not engines.is_installed(peer):
            message = f"{peer} is not installed. `make bench` brings it."
            if asked:
                raise UsageError(message)
            progress.warn(message)
    return list(filter(engines.is_installed, wanted))


def _runnable_targets(asked: tuple[str, ...]) -> dict[str, str]:
    """By the profile's name, since `native` may be one of the others."""
    wanted = asked or filter(engines.can_time, ("native", "x86-avx2"))
    return {load_profile(target).name: target for target in wanted}


def _save(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(results.model_dump_json(indent=1), encoding="utf-8")
    (folder / "results.md").write_text(markdown(results), encoding="utf-8")
    (folder / "latency.svg").write_text(chart(results), encoding="utf-8")


if __name__ == "__main__":
    run(main)
