"""python -m benchmarks.arm"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path

import click

from benchmarks.arm import entrants
from benchmarks.arm.boards import BOARDS
from benchmarks.arm.emulator import Emulator, download_tools
from benchmarks.arm.results import OURS, Entry, Race, Results, markdown, profiles
from benchmarks.arm.rows import find_rows
from benchmarks.cases import Case, in_precisions, prepare
from benchmarks.command import precision_option, run, work_option
from benchmarks.convert import can_run
from benchmarks.machine import versions
from benchmarks.models import MODEL_HELP, find_model, find_models
from benchmarks.peers import PEERS
from benchmarks.server import EngineFailed
from edgeinfer._console import TerminalProgress, print_text
from edgeinfer.core.errors import CheckFailed, EdgeinferError, UsageError
from edgeinfer.core.progress import Progress


@click.command(epilog=MODEL_HELP)
@click.argument("models", nargs=-1)
@click.option(
    "--board",
    "boards",
    multiple=True,
    type=click.Choice(list(BOARDS)),
    help="Repeatable. Default: a suite's own boards, and pi-5 for a model.",
)
@precision_option("fp16-fast on a board with half arithmetic, else fp32")
@click.option(
    "--engine",
    "peers",
    multiple=True,
    type=click.Choice([*entrants.ARM_PEERS, "none"]),
    help="A peer to count; repeatable. Default: all, but onnxruntime not in fp16.",
)
@click.option(
    "--check/--no-check",
    default=True,
    show_default=True,
    help="Run each engine once more, with its arithmetic, and check its outputs.",
)
@work_option
@click.option(
    "--tools",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default="build/arm-tools",
    show_default=True,
    help="Where the Arm peers, their Python and LLVM are downloaded to.",
)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="reports/arm",
    show_default=True,
    help="Where results.json, results.md and profiles.md go.",
)
def main(
    models: tuple[str, ...],
    boards: tuple[str, ...],
    precisions: tuple[str, ...],
    peers: tuple[str, ...],
    check: bool,
    work: Path,
    tools: Path,
    output: Path,
) -> None:
    """Estimate the cycles and memory traffic of edgeinfer and other engines on Arm boards.

    Each of MODELS is a name, a group, a file or a suite. The suite `standard`, which is the
    default, covers every board. `others` is more detectors, MobileNets and sizes.
    """
    progress = TerminalProgress()
    rows = find_rows(models or ["standard"], boards, precisions)
    if not rows:
        raise UsageError(f"That suite has no model for {' or '.join(boards)}. Name a model.")
    for row in rows:
        if row.precision == "fp16-fast" and not BOARDS[row.board].has_half_arithmetic:
            raise UsageError(f"{row.board} has no half-precision arithmetic. Choose with --board.")
    makers = find_models(row.model for row in rows)
    chosen_peers = [peer for peer in entrants.ARM_PEERS if peer in peers or not peers]

    with progress.step("Getting the Arm peers and LLVM ready"):
        download_tools(tools)
        emulators = {
            r.board: Emulator(BOARDS[r.board], tools, work / "arm" / r.board) for r in rows
        }
        for emulator in emulators.values():
            emulator.prepare()
    results = Results(versions=_versions(chosen_peers, tools), outputs_checked=check)
    cases: dict[str, Case] = {}
    for row in rows:
        name, _ = find_model(row.model)
        if name not in cases:
            cases[name] = prepare(name, makers[name], work, progress)
        (case,) = in_precisions(cases[name], [row.precision])
        if all((race.board, race.model) != (row.board, case.label) for race in results.races):
            # ONNX Runtime takes ten times the others' instructions in halves, and as long to count.
            rivals = [p for p in chosen_peers if peers or not (case.is_half and p == "onnxruntime")]
            entries = _race(case, emulators[row.board], rivals, check, progress)
            results.races.append(Race(board=row.board, model=case.label, entries=entries))
            _save(results, output)

    print_text(markdown(results).rstrip())
    progress.note(f"The results are in {output}.")
    if any(OURS not in race.counts() for race in results.races):
        raise CheckFailed("edgeinfer failed on a model; see the list above.")


def _race(
    case: Case, emulator: Emulator, peers: Sequence[str], check: bool, progress: Progress
) -> list[Entry]:
    ready, failed = [], []
    try:
        ready.append(entrants.ours(case, emulator, progress))
    except UsageError:
        raise
    except EdgeinferError as error:
        failed.append(Entry(engine=OURS, problem=str(error)))
    with progress.step(f"Counting {case.label} on {emulator.board.name}"):
        for peer in filter(partial(can_run, case), peers):
            try:
                ready.append(entrants.peer(case, emulator, peer))
            except EngineFailed as error:
                failed.append(Entry(engine=peer, problem=str(error)))
        # Unlike times, counts do not suffer from company.
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            measure = partial(entrants.measure, case, emulator, check=check)
            return [*pool.map(measure, ready), *failed]


def _versions(peers: Sequence[str], tools: Path) -> dict[str, str]:
    found = {each.name: each.version for each in metadata.distributions(path=[str(tools / "site")])}
    packages = (PEERS[peer].package for peer in peers)
    return versions([OURS]) | {package: found[package] for package in packages}


def _save(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(results.model_dump_json(indent=1), encoding="utf-8")
    (folder / "results.md").write_text(markdown(results), encoding="utf-8")
    (folder / "profiles.md").write_text(profiles(results), encoding="utf-8")


if __name__ == "__main__":
    run(main)
