"""A bundle's answers for pictures and videos, and the drawing of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from edgeinfer._data.media import Medium, is_video, save_picture
from edgeinfer._data.video import Video, writing_video
from edgeinfer.checking.reference.pictures import load_picture
from edgeinfer.core.arrays import Array
from edgeinfer.core.drawing import draw_prediction
from edgeinfer.core.errors import UsageError
from edgeinfer.core.predictions import Prediction, Thresholds
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.staging import Staged

# Each batch is one upload and one start of the runner, and one step of the progress.
_BATCH_BYTES = 48 << 20
_BATCH_FRAMES = 16


@dataclass(frozen=True)
class Answer:
    """For one picture, or one frame of a video. It keeps only the areas of masks."""

    path: Path
    frame: int | None
    found: Prediction
    mask_areas: list[int] | None

    @staticmethod
    def of(path: Path, frame: int | None, found: Prediction) -> "Answer":
        runs = found.mask_runs
        areas = None if runs is None else [int(each[1::2].sum()) for each in runs]
        return Answer(path, frame, replace(found, mask_runs=None), areas)


@dataclass(frozen=True)
class _Frame:
    medium: Medium
    number: int | None
    pixels: Array


@dataclass
class Reader:
    """Goes on past a file that cannot be read, so that one bad file does not cost the others."""

    media: Sequence[Medium]
    problems: list[str] = field(default_factory=list)
    videos: dict[Path, Video] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A lone file that cannot be opened fails now, before any device is reached."""
        for path in (each.path for each in self.media if is_video(each.path)):
            try:
                self.videos[path] = Video(path)
            except UsageError as error:
                self.problems.append(str(error))
        if len(self.problems) == len(self.media):
            raise UsageError("\n".join(self.problems))

    @property
    def frame_count(self) -> int | None:
        counts = [video.frame_count for video in self.videos.values()]
        pictures = sum(not is_video(each.path) for each in self.media)
        return None if None in counts else pictures + sum(filter(None, counts))

    def frames(self) -> Iterator[_Frame]:
        for each in self.media:
            try:
                if not is_video(each.path):
                    yield _Frame(each, None, np.asarray(load_picture(each.path).convert("RGB")))
                elif video := self.videos.get(each.path):
                    yield from (_Frame(each, n, pixels) for n, pixels in enumerate(video.frames()))
            except UsageError as error:
                self.problems.append(str(error))


def answer_media(
    ready: Staged, reader: Reader, thresholds: Thresholds, threads: int | None, progress: Progress
) -> list[Answer]:
    """Draws them too, where the media have a place for that."""
    manifest, answers = ready.manifest, []

    def predicted() -> Iterator[tuple[_Frame, Prediction]]:
        for batch in _batches(reader.frames()):
            pictures = [frame.pixels for frame in batch]
            found = ready.predict_many(pictures, thresholds, masks=True, threads=threads)
            yield from zip(batch, found, strict=True)

    title = f"Running {manifest.model} ({manifest.precision}) on {ready.device.name}"
    unit = "frames" if reader.videos else "pictures"
    with progress.counting(title, reader.frame_count, unit) as advance:
        for medium, results in groupby(predicted(), lambda each: each[0].medium):
            with ExitStack() as stack:
                append: Callable[[Array], None] | None = None
                if medium.drawn and (video := reader.videos.get(medium.path)):
                    append = stack.enter_context(writing_video(medium.drawn, video.rate))
                for frame, found in results:
                    if medium.drawn:
                        drawn = draw_prediction(Image.fromarray(frame.pixels), found)
                        if append:
                            append(np.asarray(drawn))
                        else:
                            save_picture(drawn, medium.drawn)
                    answers.append(Answer.of(medium.path, frame.number, found))
                    advance(1)
    return answers


def _batches(frames: Iterable[_Frame]) -> Iterator[list[_Frame]]:
    batch: list[_Frame] = []
    for frame in frames:
        batch.append(frame)
        if len(batch) == _BATCH_FRAMES or sum(each.pixels.size for each in batch) >= _BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch
