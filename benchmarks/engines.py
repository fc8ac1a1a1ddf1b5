"""Gets each engine ready for a model: our builds, and ncnn's conversion."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.cases import Case
from benchmarks.peers import NO_TELEMETRY
from benchmarks.server import EngineFailed, last_line
from edgeinfer._bundle.build import build_bundle
from edgeinfer._settings import Settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import Progress
from edgeinfer.core.tensor_file import read_tensors
from edgeinfer.profiles import load_profile
from edgeinfer.profiles.host import runs_here


@dataclass(frozen=True)
class Engine:
    name: str
    is_ours: bool
    # For a number of threads.
    command: Callable[[int], Sequence[str | Path]]
    # Of its latest inference, in the model's order.
    outputs: Callable[[], list[NDArray[Any]]]


def can_time(target: str) -> bool:
    profile = load_profile(target)
    return runs_here(profile.architecture, profile.cpu_features)


def is_installed(peer: str) -> bool:
    modules = ["ncnn", "pnnx"] if peer == "ncnn" else [peer]
    return all(importlib.util.find_spec(module) for module in modules)


def build(case: Case, target: str, progress: Progress, disable: Sequence[str] = ()) -> Path:
    if not can_time(target):
        raise UsageError(f"This CPU cannot run {target}, and an emulator's times mean nothing.")
    return build_bundle(
        str(case.model_path),
        target,
        Settings(),
        bundle=case.folder / "bundles" / load_profile(target).name,
        overrides={"disable": disable},
        progress=progress,
    )


def ours(case: Case, bundle: Path) -> Engine:
    manifest = read_manifest(bundle)
    written = case.folder / f"{bundle.name}.bin"
    files: list[str | Path] = ["--input", case.folder / "inputs.bin", "--output", written]
    runner = bundle / "bin" / "runner"
    return Engine(
        name=f"edgeinfer {manifest.target.name}",
        is_ours=True,
        # The warm-up is the first result, which would otherwise wait for the first turn.
        command=lambda threads: [
            runner,
            "--serve",
            "--warmup",
            "1",
            "--threads",
            str(threads),
            *files,
        ],
        outputs=lambda: read_tensors(written, manifest.outputs),
    )


def peer(case: Case, name: str) -> Engine:
    if name == "ncnn":
        _convert_for_ncnn(case)

    def outputs() -> list[NDArray[Any]]:
        with np.load(case.folder / f"{name}.npz") as archive:
            return [archive[key] for key in archive.files]

    start: list[str | Path] = [sys.executable, "-m", "benchmarks.peers", name, case.folder]
    return Engine(name, False, lambda threads: [*start, str(threads)], outputs)


def _convert_for_ncnn(case: Case) -> None:
    folder = case.folder / "ncnn"
    finished = folder / "pnnx.log"
    if finished.exists() and finished.stat().st_mtime_ns > case.model_path.stat().st_mtime_ns:
        return
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").unlink(missing_ok=True)
    (folder / "model.onnx").symlink_to(case.model_path)
    # pnnx traces the model on these.
    samples = [f"input{index}.npy" for index in range(len(case.inputs))]
    for sample, array in zip(samples, case.inputs.values(), strict=True):
        np.save(folder / sample, array)
    # The program itself: importing its package would need PyTorch.
    package = importlib.util.find_spec("pnnx")
    assert package and package.origin
    program = Path(package.origin).with_name("pnnx")
    done = subprocess.run(
        [program, "model.onnx", "fp16=0", f"input={','.join(samples)}"],
        cwd=folder,
        env=os.environ | NO_TELEMETRY,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode or not (folder / "model.ncnn.param").exists():
        raise EngineFailed(f"pnnx cannot convert the model: {last_line(done.stdout)}")
    for by_product in folder.glob("model.pnnx*"):
        by_product.unlink()
    finished.write_bytes(done.stdout)
