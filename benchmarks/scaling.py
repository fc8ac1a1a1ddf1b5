"""python -m benchmarks.scaling"""

from pathlib import Path

import click

from benchmarks import engines
from benchmarks.cases import Case, prepare
from benchmarks.command import rounds_option, run, work_option
from benchmarks.machine import describe_machine
from benchmarks.models import Subject
from benchmarks.race import race
from benchmarks.results import Ratio
from benchmarks.tables import table
from edgeinfer._console import TerminalProgress, print_text
from edgeinfer.core.errors import CheckFailed
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import Progress
from edgeinfer.generator.frontend.builtin import builtin_model

_MODELS = ("resnet50", "resnet18", "mobilenetv2")
# 224 * sqrt(10) is 708; 704 keeps every stage's size whole, at 9.9 times the pixels.
_SIDES = (224, 704)


@click.command()
@click.argument("models", nargs=-1, type=click.Choice(_MODELS))
@click.option("--target", default="native", show_default=True)
@click.option("--threads", type=click.IntRange(min=1), default=1, show_default=True)
@rounds_option
@work_option
def main(models: tuple[str, ...], target: str, threads: int, rounds: int, work: Path) -> None:
    """Show how time and arena grow with ten times the pixels."""
    progress = TerminalProgress()
    rows = []
    for model in models or _MODELS:
        cases = [_case(model, side, work, progress) for side in _SIDES]
        bundles = [engines.build(case, target, progress) for case in cases]
        with progress.step(f"Timing {model}"):
            entrants = [(c, engines.ours(c, b)) for c, b in zip(cases, bundles, strict=True)]
            small, large = race(entrants, threads, rounds)
        if problem := small.problem or large.problem:
            raise CheckFailed(f"{model}: {problem}")
        arenas = [read_manifest(bundle).arena_bytes / 1e6 for bundle in bundles]
        rows.append(
            [
                model,
                f"{small.median_ms:.1f} → {large.median_ms:.1f}",
                str(Ratio.of(large, small)),
                f"{arenas[0]:.1f} → {arenas[1]:.1f}",
                f"{arenas[1] / arenas[0]:.2f}",
            ]
        )
    first, second = _SIDES
    print_text(
        f"{describe_machine()}; {target}, {threads} thread(s). From {first}x{first} to "
        f"{second}x{second}, {(second / first) ** 2:.2f} times the pixels:\n"
    )
    print_text(table(["Model", "Time, ms", "Growth", "Arena, MB", "Growth"], rows))


def _case(model: str, side: int, work: Path, progress: Progress) -> Case:
    def make() -> Subject:
        shapes = {"input": (1, 3, side, side)}
        return Subject(builtin_model(model, random_seed=0, shapes=shapes).model)

    return prepare(f"{model}-scaling-{side}", make, work, progress)


if __name__ == "__main__":
    run(main)
