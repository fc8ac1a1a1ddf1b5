"""python -m benchmarks.predict"""

import ctypes
import importlib
import sys
import time
from ctypes import byref, c_void_p
from functools import partial
from pathlib import Path

import click
import numpy as np
import skimage.data
from PIL import Image

import edgeinfer
from benchmarks.command import run, work_option
from benchmarks.machine import describe_machine
from benchmarks.results import Entry, Ratio
from benchmarks.tables import table
from edgeinfer._bundle.files import loadable_library
from edgeinfer._bundle.python_package import package_name
from edgeinfer._console import print_text
from edgeinfer.core.binding.frames import read_frame
from edgeinfer.core.binding.library import Options
from edgeinfer.core.errors import CheckFailed, UsageError
from edgeinfer.core.manifest import Manifest, read_manifest


class _PlainC:
    """The library's preprocessing and inference, on buffers that are made once."""

    def __init__(self, bundle: Path, manifest: Manifest, threads: int) -> None:
        self._library = ctypes.CDLL(str(loadable_library(bundle, manifest)))
        self._prefix = manifest.symbol_prefix
        weights, self._context = c_void_p(), c_void_p()
        options = Options(threads=threads, spin_microseconds=1000)
        self._call("weights_load", bytes(bundle / "weights.bin"), byref(weights))
        self._call("context_create", weights, byref(options), byref(self._context))
        self._arrays = [np.zeros(t.shape, t.dtype) for t in manifest.inputs + manifest.outputs]
        first, *rest = (c_void_p(array.ctypes.data) for array in self._arrays)
        self._input, self._outputs = first, (c_void_p * len(rest))(*rest)

    def __call__(self, frame: ctypes.Structure) -> None:
        self._call("preprocess", self._context, byref(frame), self._input, None)
        self._call("run", self._context, byref(self._input), self._outputs)

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._library[f"{self._prefix}_{name}"](*arguments):
            raise CheckFailed(f"{name} failed with status {status}.")


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option("--threads", type=click.IntRange(1, 64), default=1, show_default=True)
@click.option("--rounds", type=click.IntRange(min=2), default=200, show_default=True)
@click.option("--picture", type=click.Path(exists=True), help="Default: a photo of one person.")
@work_option
def main(models: list[str], threads: int, rounds: int, picture: str | None, work: Path) -> None:
    """Time `predict` on a 1080p frame against the C API's preprocessing and inference alone."""
    photo = Image.open(picture) if picture else Image.fromarray(skimage.data.astronaut())  # type: ignore[no-untyped-call]
    pixels = np.asarray(photo.convert("RGB").resize((1920, 1080)))
    frame = read_frame(pixels, "rgb", "bt601").raw()
    rows = []
    for name in models:
        bundle = edgeinfer.build(name, python=True, bundle=work / "predict" / Path(name).stem)
        manifest = read_manifest(bundle)
        if not manifest.task:
            raise UsageError(f"{name} has no task, so it cannot predict.")
        sys.path.append(str(bundle / "python"))
        model = importlib.import_module(package_name(manifest.model)).Model(threads)
        plain_c = _PlainC(bundle, manifest, threads)
        bare, whole = (Entry(engine=each, is_ours=True) for each in ("C", "predict"))
        steps = ((bare, partial(plain_c, frame)), (whole, partial(model.predict, pixels)))
        for _ in range(rounds):
            for entry, step in steps:
                step()
                start = time.perf_counter()
                step()
                entry.rounds_ms.append((time.perf_counter() - start) * 1e3)
        times = [f"{entry.median_ms:.2f}" for entry in (bare, whole)]
        added = f"{Ratio.of(whole, bare).median - 1:+.1%}"
        rows.append([manifest.model, str(len(model.predict(pixels))), *times, added])
    print_text(f"{describe_machine()}; 1920x1080 RGB; threads: {threads}.\n")
    print_text(table(["Model", "Answers", "Preprocess + run, ms", "predict, ms", "Added"], rows))


if __name__ == "__main__":
    run(main)
