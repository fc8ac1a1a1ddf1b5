"""Counts an engine on a model and checks its outputs. Both are kept, by all that they depend on."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import xxhash
from numpy.typing import NDArray

from benchmarks.arm.counts import Count
from benchmarks.arm.emulator import HERE, Emulator
from benchmarks.arm.results import OURS, Entry
from benchmarks.arm.symbols import address_of
from benchmarks.cases import Case
from benchmarks.convert import convert
from benchmarks.engines import build_in
from benchmarks.outputs import check_outputs
from benchmarks.peers import read_arrays
from benchmarks.server import EngineFailed
from edgeinfer.core.manifest import read_manifest
from edgeinfer.core.progress import Progress
from edgeinfer.core.tensor_file import read_tensors

ARM_PEERS = ("litert", "ncnn", "onnxruntime")

# setup.sh has the peers' versions.
_METHOD = [
    *(HERE / name for name in ("setup.sh", "counter.c", "boards.py", "emulator.py", "guest.py")),
    *(HERE / name for name in ("counts.py", "pipeline.py", "in_order.py", "../peers.py")),
]


@dataclass(frozen=True)
class Entrant:
    name: str
    # What it is made of, so that a changed one is counted again.
    files: Sequence[Path]
    count: Callable[[], Count]
    # Runs it once and writes its outputs, which `read` reads.
    write: Callable[[Path], None]
    read: Callable[[Path], list[NDArray[Any]]]


def ours(case: Case, emulator: Emulator, progress: Progress) -> Entrant:
    with mock.patch.dict(os.environ, CMAKE_CXX_LINKER_LAUNCHER=str(HERE / "keep-symbols")):
        bundle = build_in(case.folder / "arm-bundles", case, emulator.board.name, progress)
    runner = bundle / "bin/runner"
    start: list[str | Path] = [runner, "--threads", "1", "--warmup", "0"]
    start += ["--input", case.folder / "inputs.bin"]
    return Entrant(
        OURS,
        [runner, bundle / "weights.bin"],
        lambda: emulator.count([*start, "--runs", "3"], address_of("Session::run", runner)),
        lambda path: emulator.run([*start, "--runs", "1", "--output", path]),
        lambda path: read_tensors(path, read_manifest(bundle).outputs),
    )


def peer(case: Case, emulator: Emulator, name: str) -> Entrant:
    def command(model: Path) -> list[str | Path]:
        guest: list[str | Path] = [emulator.python, "-S", "-m", "benchmarks.arm.guest"]
        return [*guest, name, model, case.precision, case.folder / "inputs.npz"]

    counted, checked = convert(case, name, same_padding=True), convert(case, name)
    return Entrant(
        name,
        [counted, checked, *counted.parent.glob("*.ncnn.bin")],
        lambda: emulator.count(command(counted)),
        lambda path: emulator.run([*command(checked), path]),
        read_arrays,
    )


def measure(case: Case, emulator: Emulator, entrant: Entrant, *, check: bool) -> Entry:
    key = xxhash.xxh3_64(case.precision.encode())
    for path in (*_METHOD, *entrant.files, case.folder / "inputs.bin"):
        key.update(path.read_bytes())

    def kept(suffix: str, write: Callable[[Path], object]) -> Path:
        path = emulator.folder / f"{entrant.name}-{key.hexdigest()}{suffix}"
        if not path.exists():
            draft = path.with_stem(f"{path.stem}-draft")
            write(draft)
            draft.rename(path)
        return path

    entry, is_ours = Entry(engine=entrant.name), entrant.name == OURS
    try:
        counted = kept(".json", lambda path: path.write_text(entrant.count().model_dump_json()))
        entry.count = Count.model_validate_json(counted.read_bytes())
        if check:
            outputs = entrant.read(kept(".bin" if is_ours else ".npz", entrant.write))
            entry.problem, _ = check_outputs(case, outputs, entrant.name, is_ours=is_ours)
    except EngineFailed as error:
        entry.problem = str(error)
    return entry
