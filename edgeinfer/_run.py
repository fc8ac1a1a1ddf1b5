"""What `edgeinfer run` does with its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgeinfer._answers import Answer, Reader, answer_media
from edgeinfer._data.folders import ARRAY_SUFFIXES
from edgeinfer._data.inputs import input_paths, read_inputs
from edgeinfer._data.media import find_media, is_video, save_picture
from edgeinfer._measure import ready_bundle, run_bundle
from edgeinfer._settings import Settings
from edgeinfer.checking.reference.pictures import load_picture
from edgeinfer.core.arrays import Array, require_inputs
from edgeinfer.core.drawing import draw_prediction, picture_of_input
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.predictions import Thresholds
from edgeinfer.core.progress import Progress


@dataclass(frozen=True)
class RunRequest:
    # As given to --input.
    specs: Sequence[str]
    thresholds: Thresholds
    draw: Path | None
    threads: int | None
    needs_outputs: bool
    # Where there is one sample, its outputs are all that is wanted.
    prefers_outputs: bool


@dataclass(frozen=True)
class RunResult:
    answers: list[Answer] = field(default_factory=list)
    outputs: dict[str, Array] | None = None
    # Of the files that could not be read, or only in part.
    problems: list[str] = field(default_factory=list)


def run_inputs(
    bundle: Path, request: RunRequest, settings: Settings, device: str | None, progress: Progress
) -> RunResult:
    manifest = read_manifest(bundle)
    paths = input_paths(request.specs, manifest)
    are_media = bool(paths) and not any(path.suffix.lower() in ARRAY_SUFFIXES for path in paths)
    is_many = len(paths) > 1 or any(path.is_dir() or is_video(path) for path in paths)
    wants_outputs = request.needs_outputs or (request.prefers_outputs and not is_many)
    if manifest.task and are_media and is_many and request.needs_outputs:
        raise UsageError("--output saves the tensors of one picture. For many, use --json.")

    if manifest.task and are_media and not wants_outputs:
        reader = Reader(find_media(paths, request.draw))
        with ready_bundle(bundle, device, settings, progress) as ready:
            answers = answer_media(ready, reader, request.thresholds, request.threads, progress)
        return RunResult(answers, problems=reader.problems)

    arrays = read_inputs(request.specs, manifest)
    if manifest.task is None or request.prefers_outputs:
        threads = request.threads
        outputs = run_bundle(
            bundle, arrays, settings, device=device, threads=threads, progress=progress
        )
        return RunResult(outputs=outputs)

    require_inputs(manifest.inputs, arrays)
    (medium,), (values,) = find_media(paths, request.draw), arrays.values()
    picture = load_picture(medium.path) if are_media else picture_of_input(values, manifest)
    assert manifest.preprocessing
    usual = manifest.preprocessing.picture_shape(manifest.inputs[0]).for_frame(*picture.size).axes
    if values.shape != usual:
        raise UsageError(
            f"No picture becomes an input of shape {values.shape}, so its outputs cannot be "
            f"decoded. Give one of shape {usual}, or the picture itself."
        )
    with (
        ready_bundle(bundle, device, settings, progress) as ready,
        progress.step(f"Running {manifest.model} ({manifest.precision}) on {ready.device.name}"),
    ):
        outputs = ready.infer(arrays, threads=request.threads).outputs
        (found,) = ready.decode_many([outputs], [picture.size], request.thresholds, masks=True)
    if medium.drawn:
        save_picture(draw_prediction(picture, found), medium.drawn)
    return RunResult([Answer.of(medium.path, None, found)], outputs)
