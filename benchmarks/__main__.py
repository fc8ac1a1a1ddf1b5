"""python -m benchmarks"""

import os
from pathlib import Path

import click

from benchmarks import engines
from benchmarks.cases import MODELS, find_model, prepare
from benchmarks.chart import chart
from benchmarks.command import rounds_option, run, work_option
from benchmarks.machine import BackgroundLoad, describe_machine, versions
from benchmarks.peers import PEERS
from benchmarks.race import race
from benchmarks.results import Entry, Race, Results
from benchmarks.server import EngineFailed
from benchmarks.tables import markdown
from edgeinfer._console import TerminalProgress, print_text
from edgeinfer.core.errors import CheckFailed, EdgeinferError, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.profiles import load_profile


@click.command(epilog=f"Named models: {', '.join(MODELS)}.")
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
    rounds: int,
    disable: tuple[str, ...],
    work: Path,
    output: Path,
) -> None:
    """Time edgeinfer and other engines in turns, on this machine, and check every output.

    Each of MODELS is a name, `all`, or FILE.onnx, followed by :INPUT=1x3x320x320 for each input
    with open sizes. The default is `all`.
    """
    progress = TerminalProgress()
    names = [n for model in models or ["all"] for n in (MODELS if model == "all" else [model])]
    makers = dict(map(find_model, names))
    if len(makers) < len(set(names)):
        raise UsageError("Two of the models have the same name. Rename a file.")
    chosen_peers = _installed_peers(peers, progress)
    chosen_targets = _runnable_targets(targets)
    results = Results(
        machine=describe_machine(), versions=versions(["edgeinfer", *chosen_peers]), rounds=rounds
    )

    for name, make in makers.items():
        case = prepare(name, make, work, progress)
        ready, failed = [], []
        for profile, target in chosen_targets.items():
            try:
                bundle = engines.build(case, target, progress, disable)
                ready.append(engines.ours(case, bundle))
            except UsageError:
                raise
            except EdgeinferError as error:
                progress.warn(str(error))
                failed.append(
                    Entry(engine=f"edgeinfer {profile}", is_ours=True, problem=str(error))
                )
        for peer in chosen_peers:
            if case.is_quantised and peer == "ncnn":
                continue  # It has a quantiser of its own, and cannot run the same file.
            try:
                ready.append(engines.peer(case, peer))
            except EngineFailed as error:
                failed.append(Entry(engine=peer, is_ours=False, problem=str(error)))
        for threads in dict.fromkeys(thread_counts or (1, len(os.sched_getaffinity(0)))):
            with progress.step(f"Timing {name} on {threads} thread{'s' * (threads > 1)}"):
                background = BackgroundLoad()
                entries = race([(case, engine) for engine in ready], threads, rounds) + failed
                load = background.cpus()
            results.races.append(
                Race(model=name, threads=threads, entries=entries, background_load=load)
            )
            _save(results, output)

    print_text(markdown(results).rstrip())
    progress.note(f"The results are in {output}.")
    if any(entry.is_ours and entry.problem for each in results.races for entry in each.entries):
        raise CheckFailed("edgeinfer failed on a model; see the list above.")


def _installed_peers(asked: tuple[str, ...], progress: Progress) -> list[str]:
    wanted = [peer for peer in PEERS if peer in asked or not asked]
    for peer in wanted:
        if not engines.is_installed(peer):
            message = f"{peer} is not installed. `pip install '.[bench]'` brings it."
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
