"""Gets each engine ready for a workload."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from benchmarks.cases import Case
from benchmarks.engines import Engine, require_can_time
from benchmarks.peers import read_arrays
from benchmarks.varying.workloads import Part, Workload
from edgeinfer._bundle.build import build_bundle
from edgeinfer._settings import Settings
from edgeinfer.core.progress import Progress
from edgeinfer.profiles import load_profile

PEER = "onnxruntime"


def prepare(name: str, workload: Workload, work: Path) -> Case:
    (folder := work / name).mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs.npz", *workload.inputs)
    expected = {f"output {index}": value for index, value in enumerate(workload.expected())}
    precise = None
    if workload.amplifies_rounding:
        precise = dict(zip(expected, workload.in_float64(), strict=True))
    original = prepare("float", workload.original, folder) if workload.original else None
    return Case(
        name,
        folder,
        {},
        expected,
        workload.is_quantised,
        original=original,
        is_quantised_throughout=original is not None,
        precise=precise,
    )


def ours(
    case: Case, workload: Workload, target: str, progress: Progress, disable: Sequence[str] = ()
) -> list[Engine]:
    """The bundles with ranges, and any that are built for one size, as their baseline."""
    require_can_time(target)
    profile = load_profile(target).name

    def bundle(part: Part, index: int) -> Path:
        (folder := case.folder.parent / "published" / part.name).mkdir(parents=True, exist_ok=True)
        # Models of one name share their compiled kernels.
        source = folder / f"model{index or ''}.onnx"
        source.unlink(missing_ok=True)
        source.symlink_to(part.model)
        return build_bundle(
            str(source),
            target,
            Settings(),
            bundle=folder / profile,
            overrides={**part.options, "disable": disable},
            progress=progress,
        )

    def built(name: str, parts: list[Part]) -> Engine:
        bundles = [bundle(part, index) for index, part in enumerate(parts)]
        return _engine(f"{name} {profile}", "edgeinfer", case, workload, bundles)

    ranged = replace(built("edgeinfer", workload.parts), held_to_avx2=profile == "x86-avx2")
    if workload.fixed is None:
        return [ranged]
    fixed = built("one size", workload.fixed)
    return [ranged, replace(fixed, is_ours=False, baseline_of=ranged.name)]


def peer(case: Case, workload: Workload) -> Engine:
    paths = [case.folder.parent / "published" / f"{part.name}.onnx" for part in workload.parts]
    for part, path in zip(workload.parts, paths, strict=True):
        path.parent.mkdir(exist_ok=True)
        onnx.save(part.for_onnxruntime(), path)
    return _engine(PEER, PEER, case, workload, paths)


def _engine(name: str, module: str, case: Case, workload: Workload, paths: list[Path]) -> Engine:
    written = case.folder / f"{name}.npz"
    start: list[str | Path] = [sys.executable, "-m", "benchmarks.varying.programs", module]
    start += [workload.program.__name__, case.folder / "inputs.npz", written]
    return Engine(
        name=name,
        is_ours=module == "edgeinfer",
        command=lambda threads: [*start, str(threads), *paths],
        outputs=lambda: read_arrays(written),
    )
