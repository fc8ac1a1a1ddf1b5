"""edgeinfer run"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgeinfer._commands._measuring import bundle_argument, device_option, input_option
from edgeinfer._console import TerminalProgress, print_table, print_text

if TYPE_CHECKING:
    from edgeinfer.generator.graph import Array

_TOP_CLASSES = 5
_SHOWN_VALUES = 6
_SHOWN_ITEMS = 16


@click.command("run")
@bundle_argument
@input_option
@click.argument("more_inputs", metavar="", nargs=-1)
@click.option(
    "--output",
    metavar="OUT.npz",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save every output there, under its name in the model.",
)
@device_option
@click.option("--threads", metavar="N", type=click.IntRange(min=1), help="[default: the big cores]")
def command(
    bundle: Path,
    inputs: tuple[str, ...],
    more_inputs: tuple[str, ...],
    output: Path | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Run a bundle once on your inputs, and show or save its outputs."""
    from edgeinfer._data.inputs import read_inputs
    from edgeinfer._measure import run_bundle
    from edgeinfer._settings import find_settings
    from edgeinfer.core.arrays import write_npz
    from edgeinfer.core.classes import is_classifier
    from edgeinfer.core.manifest import read_manifest

    manifest = read_manifest(bundle)
    arrays = read_inputs(inputs + more_inputs, manifest)
    outputs = run_bundle(
        bundle, arrays, find_settings(), device=device, threads=threads, progress=TerminalProgress()
    )
    if output is not None:
        write_npz(output, outputs)
    if manifest.random_weights:
        print_text(
            f"{manifest.model} has random weights: its answers mean nothing.", colour="yellow"
        )
    _print_outputs(outputs)
    if is_classifier(manifest):
        _print_classes(outputs[manifest.outputs[0].name], manifest.labels)
    if output is not None:
        print_text(f"\nSaved {output}")


def _print_outputs(outputs: dict[str, Array]) -> None:
    from edgeinfer.generator.graph import format_shape

    def row(name: str, value: Array) -> tuple[str, ...]:
        def shown(number: object) -> str:
            return format(number, ".5g" if value.dtype.kind == "f" else "")

        ends = (shown(value.min()), shown(value.max())) if value.size else ("", "")
        first = " ".join(map(shown, value.flat[:_SHOWN_VALUES]))
        more = " ..." if value.size > _SHOWN_VALUES else ""
        return name, str(value.dtype), format_shape(value.shape), *ends, first + more

    rows = [row(name, value) for name, value in outputs.items()]
    print_table(("output", "type", "shape", "min", "max", "values"), rows, right=("min", "max"))


def _print_classes(scores: Array, labels: tuple[str, ...]) -> None:
    from edgeinfer.core.classes import probabilities, score_rows

    items = score_rows(scores)
    headers = ("class", "score", "probability", "label" if labels else "")
    for number, item in enumerate(items[:_SHOWN_ITEMS]):
        print_text(f"\nItem {number + 1} of {len(items)}" if len(items) > 1 else "")
        shares = probabilities(item)
        rows = [
            (i, f"{item[i]:.5g}", f"{shares[i]:.1%}", labels[i] if i < len(labels) else "")
            for i in (-item).argsort(kind="stable")[:_TOP_CLASSES]
        ]
        print_table(headers, rows, right=headers[:3])
