"""Finds the samples in a folder of calibration or test data, without decoding any."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xxhash

from edgeinfer.core.errors import UsageError

ARRAY_SUFFIXES = frozenset({".npy", ".npz"})
PICTURE_SUFFIXES = frozenset(
    f".{name}"
    for name in "avif bmp gif jfif jp2 jpeg jpg pbm pgm png pnm ppm tga tif tiff webp".split()  # noqa: SIM905
)


def sample_files(folder: Path) -> list[Path]:
    """Its pictures and arrays, in subfolders too, sorted. Hidden and other files are passed by."""
    if not folder.is_dir():
        what = "is a file" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {what}. Name a folder of pictures, .npy or .npz files.")
    files = visible_files(folder)
    samples = [f for f in files if f.suffix.lower() in ARRAY_SUFFIXES | PICTURE_SUFFIXES]
    if not samples:
        others = f", only files such as {files[0].name}" if files else ""
        raise UsageError(
            f"{folder} holds no pictures, .npy or .npz files{others}. Put in it a hundred or so "
            "inputs like those that the model will see."
        )
    return samples


def visible_files(folder: Path) -> list[Path]:
    """In subfolders too, sorted."""
    try:
        return list(_visible_files(folder, set()))
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error


def samples_digest(folder: Path) -> list[str]:
    """Of the samples' contents. Ranges do not depend on the files' names or order."""
    with ThreadPoolExecutor(4) as pool:
        return sorted(pool.map(_digest, sample_files(folder)))


def _visible_files(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, since data sets are often put together from them, but not in circles."""
    if folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _visible_files(Path(entry), seen)
        # A broken link is kept, to be reported; a pipe would never end.
        elif entry.is_file() or not Path(entry).exists():
            yield Path(entry)


def _digest(path: Path) -> str:
    # Several times as fast as SHA-256, which counts with gigabytes of photos.
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 18):
                digest.update(block)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    return digest.hexdigest()
