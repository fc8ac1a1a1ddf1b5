"""edgeinfer run"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from edgeinfer._commands._answers import print_answers, print_answers_as_json
from edgeinfer._commands._common_flags import json_option
from edgeinfer._commands._measuring import bundle_argument, device_option
from edgeinfer._console import TerminalProgress, print_table, print_text
from edgeinfer.core.errors import UsageError

if TYPE_CHECKING:
    from edgeinfer.core.manifest import Manifest
    from edgeinfer.generator.graph import Array

_TOP_CLASSES = 5
_SHOWN_VALUES = 6
_SHOWN_ITEMS = 16


@click.command("run")
@bundle_argument
@click.option(
    "--input",
    "inputs",
    metavar="[NAME=]FILE",
    multiple=True,
    help="A picture, a video or a folder of them; or an input as .npy or .npz (arrays by input "
    "name). May be repeated.",
)
@click.argument("more_inputs", metavar="", nargs=-1)
@click.option(
    "--output",
    metavar="OUT.npz",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save every output there, under its name in the model.",
)
@click.option(
    "--draw",
    metavar="OUT",
    type=click.Path(path_type=Path),
    help="Draw the answers, and save them as this picture or video, or in this folder.",
)
@click.option(
    "--confidence",
    metavar="X",
    type=click.FloatRange(0, 1),
    default=0.25,
    show_default=True,
    help="Keep boxes that score above this.",
)
@click.option(
    "--iou",
    metavar="X",
    type=click.FloatRange(0, 1),
    default=0.7,
    show_default=True,
    help="Drop a box that overlaps a better one of its class by more than this.",
)
@json_option
@device_option
@click.option("--threads", metavar="N", type=click.IntRange(min=1), help="[default: the big cores]")
def command(
    bundle: Path,
    inputs: tuple[str, ...],
    more_inputs: tuple[str, ...],
    output: Path | None,
    draw: Path | None,
    confidence: float,
    iou: float,
    as_json: bool,
    device: str | None,
    threads: int | None,
) -> None:
    """Run a bundle on your inputs, and show its answers or its outputs."""
    from edgeinfer._data.inputs import input_paths
    from edgeinfer._data.media import is_media_name
    from edgeinfer._run import RunRequest, run_inputs
    from edgeinfer._settings import find_settings
    from edgeinfer.core.arrays import write_npz
    from edgeinfer.core.classes import is_classifier
    from edgeinfer.core.manifest import read_manifest
    from edgeinfer.core.predictions import Thresholds

    manifest, progress, specs = read_manifest(bundle), TerminalProgress(), inputs + more_inputs
    if output and is_media_name(output):
        raise UsageError(
            f"--output saves the model's tensors as a .npz archive, and {output} is the name of a "
            f"picture or a video. To draw the answers, use --draw {output}."
        )
    _require_task(manifest, input_paths(specs, manifest))
    thresholds = Thresholds(confidence, iou)
    if manifest.task == "classify":
        thresholds = Thresholds(confidence, iou, _TOP_CLASSES)
    # For one picture, a classifier's own scores are shown beside their probabilities.
    shows_scores = is_classifier(manifest) and not (as_json or draw)
    request = RunRequest(specs, thresholds, draw, threads, bool(output), shows_scores)
    result = run_inputs(bundle, request, find_settings(), device, progress)
    if output and result.outputs:
        write_npz(output, result.outputs)

    if manifest.random_weights:
        remark = f"{manifest.model} has random weights: its answers mean nothing."
        progress.warn(remark) if as_json else print_text(remark, colour="yellow")
    if as_json:
        if result.answers:
            print_answers_as_json(result.answers, manifest)
    else:
        if result.outputs:
            _print_outputs(result.outputs)
        if result.outputs and shows_scores:
            _print_classes(result.outputs[manifest.outputs[0].name], manifest.labels)
        elif result.answers:
            if result.outputs:
                print_text()
            print_answers(result.answers, manifest, confidence)
    for path in filter(None, (output, result.answers and draw)):
        progress.note(f"Saved {path}") if as_json else print_text(f"\nSaved {path}")
    if result.problems:
        raise UsageError("\n".join(result.problems))


def _require_task(manifest: Manifest, paths: list[Path]) -> None:
    from edgeinfer._data.media import is_video

    source_of = click.get_current_context().get_parameter_source
    flags = {"draw": "--draw", "as_json": "--json", "confidence": "--confidence", "iou": "--iou"}
    asked = [flag for name, flag in flags.items() if source_of(name) is ParameterSource.COMMANDLINE]
    asked += ["A folder" for path in paths if path.is_dir()]
    asked += ["A video" for path in paths if is_video(path)]
    if asked and manifest.task is None:
        raise UsageError(
            f"{asked[0]} needs a bundle that knows its task, and {manifest.model} gives only "
            "tensors. Build it again with --task classify, detect, segment or pose."
        )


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
