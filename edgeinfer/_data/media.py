"""The pictures and videos that `run` is given, and where their drawn copies go."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from edgeinfer._data.folders import PICTURE_SUFFIXES, visible_files
from edgeinfer._data.video import VIDEO_SUFFIXES, WRITTEN_FORMATS
from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import replacing, require_writable

_WRITTEN_PICTURES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


@dataclass(frozen=True)
class Medium:
    path: Path
    # Where its drawn copy goes, if one is wanted.
    drawn: Path | None


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_media_name(path: Path) -> bool:
    return is_video(path) or path.suffix.lower() in PICTURE_SUFFIXES


def find_media(paths: Sequence[Path], draw: Path | None) -> list[Medium]:
    """`draw` is a file's name if it has a picture's or a video's suffix, and else a folder's."""
    is_file_name = draw is not None and is_media_name(draw) and not draw.is_dir()
    # Each file, and its path within the folder of drawn copies.
    found: list[tuple[Path, Path]] = []
    for path in paths:
        if path.is_dir():
            found += [(file, file.relative_to(path)) for file in _media_in(path, draw)]
        else:
            found.append((path, Path(path.name)))
    if draw is None:
        return [Medium(path, None) for path, _ in found]
    if is_file_name and len(found) > 1:
        raise UsageError(f"There are {len(found)} files to draw on. Give --draw a folder's name.")
    require_writable(draw.parent if is_file_name else draw, "the drawing", "--draw")
    media = [Medium(p, draw if is_file_name else draw / _writable(own)) for p, own in found]
    _check_destinations(media)
    return media


def save_picture(picture: Image.Image, path: Path) -> None:
    try:
        with replacing(path) as draft:
            kind = Image.registered_extensions()[path.suffix.lower()]
            picture.save(draft, kind, **({"quality": 92} if kind in ("JPEG", "WEBP") else {}))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot write {path}: {reason}. Name another place.") from error


def _media_in(folder: Path, draw: Path | None) -> list[Path]:
    """What an earlier run drew into a subfolder is no input."""
    files = [file for file in visible_files(folder) if is_media_name(file)]
    if draw and folder.resolve() in draw.resolve().parents and draw.is_dir():
        files = [file for file in files if draw.resolve() not in file.resolve().parents]
    if not files:
        raise UsageError(f"{folder} holds no pictures or videos.")
    return files


def _suffixes_for(path: Path) -> tuple[str, ...]:
    return tuple(WRITTEN_FORMATS) if is_video(path) else _WRITTEN_PICTURES


def _writable(name: Path) -> Path:
    suffixes = _suffixes_for(name)
    return name if name.suffix.lower() in suffixes else name.with_name(name.name + suffixes[0])


def _check_destinations(media: Sequence[Medium]) -> None:
    inputs = {os.path.realpath(each.path) for each in media}
    taken: dict[Path, Path] = {}
    for each in media:
        assert each.drawn is not None
        if each.drawn.suffix.lower() not in (suffixes := _suffixes_for(each.path)):
            raise UsageError(
                f"{each.path} cannot be drawn to {each.drawn}. End the name with one of "
                f"{', '.join(suffixes)}."
            )
        if os.path.realpath(each.drawn) in inputs:
            raise UsageError(f"Drawing would overwrite the input {each.drawn}. Name another place.")
        if (other := taken.setdefault(each.drawn, each.path)) != each.path:
            raise UsageError(
                f"Both {other} and {each.path} would be drawn to {each.drawn}. Give a folder that "
                "holds them both, or run them one at a time."
            )
