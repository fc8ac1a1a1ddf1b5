"""Reads and writes video files, through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from edgeinfer.core.arrays import Array
from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.core.files import replacing

if TYPE_CHECKING:
    from av import VideoFrame

VIDEO_SUFFIXES = frozenset(
    f".{name}"
    for name in """264 3gp avi flv h264 h265 hevc m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts ogv
    ts webm wmv y4m""".split()  # noqa: SIM905
)
# FFmpeg's name for each kind of file that we write.
WRITTEN_FORMATS = {
    ".mp4": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".avi": "avi",
    ".webm": "webm",
}
# These state their length in a header. For the others, FFmpeg only estimates it.
_STATE_THEIR_LENGTH = ("mov", "matroska", "avi")
_SLACK_FRAMES = 2.5


def _pyav(path: Path) -> Any:
    try:
        import av
    except ImportError as error:
        raise ToolError(
            f"{path} is a video, which needs PyAV. Install it with: pip install 'edgeinfer[video]'"
        ) from error
    return av


class Video:
    """The first video stream of a file, as upright RGB frames."""

    def __init__(self, path: Path) -> None:
        self._av, self._path = _pyav(path), path
        with self._opened() as (_, stream):
            self.rate = Fraction(stream.average_rate or stream.guessed_rate or 25)
            # None if the file does not say.
            self.frame_count: int | None = stream.frames or None

    def frames(self) -> Iterator[Array]:
        """Damage raises a UsageError, after the frames that came before it."""
        count = packets = 0
        end = 0.0
        with self._opened() as (container, stream):
            try:
                for packet in container.demux():
                    if packet.pts is not None or packet.dts is not None:
                        start = packet.dts if packet.pts is None else packet.pts
                        end = max(end, float((start + (packet.duration or 0)) * packet.time_base))
                    if packet.stream is not stream:
                        continue
                    packets += packet.size > 0
                    for frame in self._decode(packet, count):
                        yield _upright(frame)
                        count += 1
            except self._av.FFmpegError as error:
                raise self._damaged(count, error.strerror) from error
            if not count:
                raise self._damaged(0, "no frame can be decoded")
            stated = (container.duration or 0) / self._av.time_base
            if container.format.name == "avi":
                stated = max(stated, float(stream.frames / self.rate))
            is_short = end < stated - _SLACK_FRAMES / self.rate and packets != stream.frames
            if is_short and container.format.name.startswith(_STATE_THEIR_LENGTH):
                raise self._damaged(count, f"it ends at {end:.2f} s of {stated:.2f} s")

    def _decode(self, packet: Any, count: int) -> Iterator["VideoFrame"]:
        try:
            frames = packet.decode()
        except self._av.InvalidDataError:
            # A camera's recording often starts between two key frames.
            if count or packet.is_keyframe:
                raise
            return
        for number, frame in enumerate(frames, count):
            if frame.is_corrupt:
                raise self._damaged(number, "a part of the frame is missing")
            yield frame
        if packet.is_corrupt:
            raise self._damaged(count + len(frames), "its data is incomplete")

    def _damaged(self, frame: int, reason: object) -> UsageError:
        return UsageError(
            f"The video {self._path} is damaged or cut short at frame {frame}: {reason}. Copy it "
            "again, or save what is left of it with `ffmpeg -i DAMAGED MENDED.mp4`."
        )

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        try:
            # A playlist under a video's name must not make us fetch anything.
            container = self._av.open(
                str(self._path.absolute()),
                container_options={"protocol_whitelist": "file"},
                metadata_errors="replace",
            )
        except OSError as error:
            raise UsageError(f"Cannot read {self._path}: {error.strerror}.") from error
        except self._av.FFmpegError as error:
            raise UsageError(
                f"{self._path} is damaged, or is not a video ({error.strerror}). A recording that "
                "was not stopped properly, or a copy that was cut short, looks like this."
            ) from error
        with container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise UsageError(f"{self._path} holds no video that PyAV can decode.")
            yield container, stream


def _upright(frame: "VideoFrame") -> Array:
    """Phones record on their side, and say how to turn the frames."""
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


@contextmanager
def writing_video(path: Path, rate: Fraction) -> Iterator[Callable[[Array], None]]:
    """Yields a function that appends an RGB frame. The file appears when all are written."""
    av = _pyav(path)
    try:
        with (
            replacing(path) as draft,
            av.open(str(draft.absolute()), "w", WRITTEN_FORMATS[path.suffix.lower()]) as container,
        ):
            stream = container.add_stream(
                container.default_video_codec, rate.limit_denominator(1001)
            )
            stream.pix_fmt, stream.options = "yuv420p", {"crf": "20", "preset": "veryfast"}

            def append(pixels: Array) -> None:
                # The usual chroma subsampling needs even sides.
                odd = [(0, side % 2) for side in pixels.shape[:2]]
                frame = av.VideoFrame.from_ndarray(np.pad(pixels, [*odd, (0, 0)], "edge"), "rgb24")
                if not stream.codec_context.is_open:
                    stream.width, stream.height = frame.width, frame.height
                    stream.bit_rate = round(frame.width * frame.height * rate / 4)
                container.mux(stream.encode(frame))

            yield append
            container.mux(stream.encode())
    except (OSError, av.FFmpegError) as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another place.") from error
