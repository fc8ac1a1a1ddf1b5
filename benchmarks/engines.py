"""Gets each engine ready for a model."""

import importlib.util
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from benchmarks.cases import Case
from benchmarks.convert import convert
from benchmarks.peers import PEERS, read_arrays
from benchmarks.server import EngineFailed, last_line
from edgeinfer._bundle.build import build_bundle
from edgeinfer._settings import Settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import Progress
from edgeinfer.core.tensor_file import read_tensors
from edgeinfer.profiles import load_profile
from edgeinfer.profiles.host import host_features, runs_here

# The other peers have no such switch.
AVX2_SWITCHES = {"openvino": "ONEDNN_MAX_CPU_ISA=AVX2"}


@dataclass(frozen=True)
class Engine:
    name: str
    is_ours: bool
    # For a number of threads.
    command: Callable[[int], Sequence[str | Path]]
    # Of its latest inference, in the model's order.
    outputs: Callable[[], list[NDArray[Any]]]
    held_to_avx2: bool = False
    # The name of our engine, of which this is another version.
    baseline_of: str = ""


def can_time(target: str) -> bool:
    profile = load_profile(target)
    return runs_here(profile.architecture, profile.cpu_features)


def require_can_time(target: str) -> None:
    if not can_time(target):
        raise UsageError(f"This CPU cannot run {target}, and an emulator's times mean nothing.")


def has_half_arithmetic() -> bool:
    return "asimdhp" in host_features()


def has_more_than_avx2() -> bool:
    return bool(host_features() & {"avx512f", "avx_vnni"})


def is_installed(peer: str) -> bool:
    modules = ["ncnn", "pnnx"] if peer == "ncnn" else [PEERS[peer].module.partition(".")[0]]
    return all(importlib.util.find_spec(module) for module in modules)


def build(case: Case, target: str, progress: Progress, disable: Sequence[str] = ()) -> Path:
    require_can_time(target)
    return build_in(case.folder / "bundles", case, target, progress, disable)


def build_in(
    folder: Path, case: Case, target: str, progress: Progress, disable: Sequence[str] = ()
) -> Path:
    return build_bundle(
        str(case.model_path),
        target,
        Settings(),
        bundle=folder / f"{load_profile(target).name}-{case.precision}",
        overrides={"disable": disable, "precision": "fp16-fast" if case.is_half else "fp32"},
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
        held_to_avx2=manifest.target.name == "x86-avx2",
    )


def baseline(case: Case, target: str, program: Path) -> Engine:
    """The same model and target, as another edgeinfer command builds them."""
    name = load_profile(target).name
    bundle = case.folder / "bundles" / f"baseline-{name}-{case.precision}"
    command: list[str | Path] = [program, "build", case.model_path, "--target", target]
    command += ["--bundle", bundle, *(["--precision", "fp16-fast"] if case.is_half else [])]
    done = subprocess.run(command, cwd=case.folder, capture_output=True)
    if done.returncode:
        raise EngineFailed(f"cannot build the model: {last_line(done.stderr)}")
    return replace(
        ours(case, bundle),
        name=f"baseline {name}",
        is_ours=False,
        held_to_avx2=False,
        baseline_of=f"edgeinfer {name}",
    )


def peer(case: Case, name: str, *, held_to_avx2: bool = False) -> Engine:
    model = convert(case, name)
    label = f"{name} avx2" if held_to_avx2 else name
    written = case.folder / f"{label}.npz"
    start: list[str | Path] = ["env", AVX2_SWITCHES[name]] if held_to_avx2 else []
    start += [sys.executable, "-m", "benchmarks.peers", name, model, case.precision]
    return Engine(
        name=label,
        is_ours=False,
        command=lambda threads: [*start, case.folder / "inputs.npz", written, str(threads)],
        outputs=lambda: read_arrays(written),
        held_to_avx2=held_to_avx2,
    )
