"""One inference of the shipped runner on a device, from arrays to arrays."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgeinfer.core.arrays import describe
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest, TensorInfo
from edgeinfer.core.tensor_file import read_tensors, write_tensors
from edgeinfer.deploy.preflight import require_room_for_layers
from edgeinfer.deploy.staging import Staged
from edgeinfer.generator.graph import Array

# Far below any real board's speed, so that only a hang reaches a time limit.
_SLOWEST_FLOPS = 5e7
_SLOWEST_EMULATED_FLOPS = 5e6
_START_SECONDS = 300


@dataclass(frozen=True)
class Inference:
    outputs: dict[str, Array]
    # What each layer wrote, in the manifest's order; empty unless asked for.
    layers: list[dict[str, Array]]

    def tensors(self) -> dict[str, Array]:
        """All by name. Of a tensor that later layers copy, the original."""
        stored = {name: value for layer in reversed(self.layers) for name, value in layer.items()}
        return self.outputs | stored


def time_limit(staged: Staged, inferences: int) -> float:
    work = sum(layer.flops + layer.bytes for layer in staged.manifest.layers)
    rate = _SLOWEST_EMULATED_FLOPS if staged.emulated else _SLOWEST_FLOPS
    return min(_START_SECONDS + inferences * (0.01 + work / rate), 30 * 24 * 3600)


def require_inputs(manifest: Manifest, inputs: Mapping[str, Array]) -> None:
    if missing := [describe(info) for info in manifest.inputs if info.name not in inputs]:
        raise UsageError(f"No value for input {', '.join(missing)}. Add --input NAME=FILE.")


def infer_many(staged: Staged, samples: Sequence[Mapping[str, Array]]) -> list[dict[str, Array]]:
    """The outputs for each sample, with one upload, one start of the runner and one download."""
    manifest = staged.manifest
    given, output = (f"{staged.work}/{name}.bin" for name in ("input", "output"))
    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
        local = Path(folder) / "samples.bin"
        write_tensors(local, [each[info.name] for each in samples for info in manifest.inputs])
        staged.device.put(local, given)
        arguments = ["--samples", str(len(samples)), "--input", given, "--output", output]
        staged.runner(arguments, timeout=time_limit(staged, len(samples)))
        staged.device.get(output, local)
        values = iter(read_tensors(local, manifest.outputs * len(samples)))
    return [{info.name: next(values) for info in manifest.outputs} for _ in samples]


def infer(
    staged: Staged, inputs: Mapping[str, Array], *, threads: int | None = None, layers: bool = False
) -> Inference:
    """`inputs` have the manifest's shapes and types."""
    manifest = staged.manifest
    if layers and staged.device.is_remote:
        require_room_for_layers(staged.device, manifest)
    given, output, dump = (f"{staged.work}/{name}.bin" for name in ("input", "output", "dump"))
    arguments: list[str | int] = ["--runs", 1, "--input", given, "--output", output]
    arguments += ["--threads", threads] if threads else []
    arguments += ["--dump", dump] if layers else []
    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
        local = Path(folder) / "tensors.bin"

        def fetch(remote: str, infos: Sequence[TensorInfo]) -> list[Array]:
            staged.device.get(remote, local)
            return read_tensors(local, infos)

        write_tensors(local, [inputs[info.name] for info in manifest.inputs])
        staged.device.put(local, given)
        staged.runner(arguments, timeout=time_limit(staged, 2))
        names = [info.name for info in manifest.outputs]
        outputs = dict(zip(names, fetch(output, manifest.outputs), strict=True))
        if not layers:
            return Inference(outputs, [])
        dumped = iter(fetch(dump, [info for layer in manifest.layers for info in layer.outputs]))
    return Inference(
        outputs, [{info.name: next(dumped) for info in layer.outputs} for layer in manifest.layers]
    )
