"""python -m benchmarks.preprocess"""

import ctypes
import subprocess
import time
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.command import rounds_option, run, work_option
from benchmarks.engines import can_time
from benchmarks.machine import describe_machine, versions
from benchmarks.results import Entry, Ratio
from benchmarks.tables import table
from edgeinfer._console import print_text
from edgeinfer.checking.reference.pictures import place, preprocess
from edgeinfer.core.errors import CheckFailed, ToolError, UsageError
from edgeinfer.core.manifest import TensorInfo
from edgeinfer.core.preprocessing import Preprocessing
from edgeinfer.generator.emit.flags import COMMON_FLAGS
from edgeinfer.profiles import load_profile

# In the order of the C++ enumerations.
_FORMATS = ("rgb", "bgr", "rgba", "bgra", "grey", "nv12", "i420", "yuyv")
_FITS = ("stretch", "crop", "letterbox")
_FILTERS = ("nearest", "bilinear", "bicubic", "lanczos")

_WIDTH, _HEIGHT = 1920, 1080
_CASES = (
    ("rgb", 224, Preprocessing(resize="stretch", filter="bilinear", scale=1)),
    ("rgb", 224, Preprocessing(resize="crop", filter="bicubic", scale=1)),
    ("rgb", 224, Preprocessing(resize="stretch", filter="lanczos", scale=1)),
    ("rgb", 640, Preprocessing(resize="letterbox", filter="bilinear", scale=1)),
    ("nv12", 640, Preprocessing(resize="letterbox", filter="bilinear", scale=1)),
    ("yuyv", 640, Preprocessing(resize="letterbox", filter="bilinear", scale=1)),
    ("grey", 640, Preprocessing(resize="letterbox", filter="bilinear", scale=1)),
)


@click.command()
@click.option("--target", default="native", show_default=True)
@rounds_option
@work_option
def main(target: str, rounds: int, work: Path) -> None:
    """Time a 1080p frame's whole preprocessing against Pillow's resize alone, on one thread."""
    library = _compile(target, work)
    rows = [_compare(library, *case, rounds) for case in _CASES]
    print_text(f"{describe_machine()}; {target}; Pillow {versions(['pillow'])['pillow']}.\n")
    print_text(table(["From 1920x1080", "edgeinfer, ms", "Pillow, ms", "Pillow / ours"], rows))


def _compile(target: str, work: Path) -> ctypes.CDLL:
    if not can_time(target):
        raise UsageError(f"This CPU cannot run {target}.")
    profile = load_profile(target)
    kernels = Path(str(resources.files("edgeinfer.kernels")))
    sources = [Path(__file__).with_suffix(".cpp"), *sorted(kernels.glob("ei/vision/*.cpp"))]
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-fno-semantic-interposition", *COMMON_FLAGS]
    flags += [*profile.compiler_flags, f"-DEI_ISA_{profile.isa.upper()}=1", f"-I{kernels}"]
    work.mkdir(parents=True, exist_ok=True)
    library = work / "preprocess.so"
    try:
        subprocess.run(["g++", *flags, *sources, "-o", library], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ToolError(f"Cannot compile the preprocessing kernel with g++: {error}") from error
    return ctypes.CDLL(str(library))


def _frame(pixel_format: str) -> tuple[NDArray[np.uint8], Image.Image]:
    """Noise in that format, and the picture that it stands for."""
    generator = np.random.default_rng(0)
    pixels = generator.integers(0, 256, (_HEIGHT, _WIDTH, 3), dtype=np.uint8)
    if pixel_format == "rgb":
        return pixels, Image.fromarray(pixels)
    luma = pixels[..., 0].copy()
    if pixel_format == "grey":
        return luma, Image.fromarray(luma)
    chroma = pixels[::2, ::2, 1:]
    full = np.dstack([luma, chroma.repeat(2, 0).repeat(2, 1)])
    picture = Image.frombytes("YCbCr", (_WIDTH, _HEIGHT), full.tobytes()).convert("RGB")
    chroma_rows = chroma.reshape(-1, _WIDTH)
    if pixel_format == "nv12":
        return np.vstack([luma, chroma_rows]), picture
    return np.dstack([luma, chroma_rows.repeat(2, 0)]), picture


def _compare(
    library: ctypes.CDLL, pixel_format: str, side: int, settings: Preprocessing, rounds: int
) -> list[str]:
    name = f"{pixel_format} to {side}x{side}, {settings.resize}, {settings.filter}"
    frame, picture = _frame(pixel_format)
    info = TensorInfo(name="input", shape=(1, 3, side, side), dtype="float32")
    result = np.zeros(info.shape, np.float32)
    placement = place(picture.size, settings, settings.picture_shape(info))
    choices = (_FITS.index(settings.resize), _FILTERS.index(settings.filter))
    source = (frame.ctypes, _WIDTH, _HEIGHT, _FORMATS.index(pixel_format))
    resample = Image.Resampling[settings.filter.upper()]

    ours, pillow = Entry(engine="edgeinfer", is_ours=True), Entry(engine="pillow", is_ours=False)
    for _ in range(rounds):
        _time(ours, lambda: library.preprocess_frame(*source, side, *choices, result.ctypes))
        _time(pillow, lambda: picture.resize((placement.width, placement.height), resample))
    if (error := np.abs(result - preprocess(picture, settings, info)).max()) > 1:
        raise CheckFailed(f"{name}: {error} grey levels from Pillow's result.")
    return [name, f"{ours.median_ms:.2f}", f"{pillow.median_ms:.2f}", str(Ratio.of(pillow, ours))]


def _time(entry: Entry, work: Callable[[], Any]) -> None:
    work()
    start = time.perf_counter()
    work()
    entry.rounds_ms.append((time.perf_counter() - start) * 1e3)


if __name__ == "__main__":
    run(main)
