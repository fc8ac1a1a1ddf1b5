"""Makes a bundle runnable on a device without changing what is in service there."""

import json
import os
import shlex
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.checking.runner import Inference
from edgeinfer.core.arrays import Array
from edgeinfer.core.errors import CheckFailed, DeviceError, EdgeinferError, UsageError
from edgeinfer.core.manifest import Manifest, TensorInfo, read_manifest
from edgeinfer.core.predictions import Prediction, Thresholds, read_prediction
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.core.tensor_file import read_tensors, write_tensors
from edgeinfer.deploy.device import Device, ScriptResult
from edgeinfer.deploy.preflight import preflight, require_room_for_layers
from edgeinfer.deploy.push import Push
from edgeinfer.deploy.releases.contents import bundle_items
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.lock import locked
from edgeinfer.deploy.shell import safe_excerpt
from edgeinfer.deploy.steps import apply_steps

# Far below any real board's speed, so that only a hang reaches a time limit.
_SLOWEST_FLOPS = 5e7
_SLOWEST_EMULATED_FLOPS = 5e6
_START_SECONDS = 300


@dataclass(frozen=True)
class Staged:
    """A bundle that is ready to run on a device."""

    device: Device
    manifest: Manifest
    # On this machine.
    bundle: Path
    # Absolute paths on the device: `root` has bin/runner and weights.bin, `work` is scratch space.
    root: str
    work: str
    # Each NAME=1x128, for timing a model that has ranges.
    timed_shapes: tuple[str, ...] = ()

    @property
    def device_name(self) -> str:
        return self.device.name

    @property
    def emulated(self) -> bool:
        return bool(self.device.emulator)

    def with_state_as_tensors(self) -> "Staged":
        return replace(self, manifest=self.manifest.with_state_as_tensors())

    def command(self, args: Sequence[str | int | float]) -> str:
        """The shell command that starts the runner."""
        return shlex.join([*self.device.emulator, f"{self.root}/bin/runner", *map(str, args)])

    def runner(self, args: Sequence[str | int | float], *, timeout: float) -> dict[str, Any]:
        """Run the runner and return the JSON object that it printed."""
        result = self.device.run(self.command(args), timeout=timeout)
        if not result.ok:
            raise self.failure(result)
        try:
            answer = json.loads(result.stdout)
        except (ValueError, RecursionError):
            answer = None
        if not isinstance(answer, dict):
            raise DeviceError(
                f"The runner on {self.device.name} printed no JSON object, but: "
                f"{safe_excerpt(result.stdout, 200) or 'nothing'}"
            )
        return answer

    def time_limit(self, inferences: int) -> float:
        work = sum(layer.flops + layer.bytes for layer in self.manifest.layers)
        rate = _SLOWEST_EMULATED_FLOPS if self.emulated else _SLOWEST_FLOPS
        return min(_START_SECONDS + inferences * (0.01 + work / rate), 30 * 24 * 3600)

    def infer_many(self, samples: Sequence[Mapping[str, Array]]) -> list[dict[str, Array]]:
        """Each sample's outputs, with one upload, one start of the runner and one download."""
        manifest = self.manifest
        given, output = (f"{self.work}/{name}.bin" for name in ("input", "output"))
        with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
            local = Path(folder) / "samples.bin"
            arrays = [each[info.name] for each in samples for info in manifest.inputs]
            write_tensors(local, arrays, shaped=manifest.varies)
            self.device.put(local, given)
            arguments = ["--samples", str(len(samples)), "--input", given, "--output", output]
            self.runner(arguments, timeout=self.time_limit(len(samples)))
            self.device.get(output, local)
            values = iter(read_tensors(local, manifest.outputs * len(samples)))
        return [{info.name: next(values) for info in manifest.outputs} for _ in samples]

    def infer(
        self, inputs: Mapping[str, Array], *, threads: int | None = None, layers: bool = False
    ) -> Inference:
        """`inputs` have the manifest's shapes and types."""
        manifest = self.manifest
        if layers and self.device.is_remote:
            require_room_for_layers(self.device, manifest)
        given, output, dump = (f"{self.work}/{name}.bin" for name in ("input", "output", "dump"))
        arguments: list[str | int] = ["--runs", 1, "--input", given, "--output", output]
        arguments += ["--threads", threads] if threads else []
        arguments += ["--dump", dump] if layers else []
        with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
            local = Path(folder) / "tensors.bin"

            def fetch(remote: str, infos: Sequence[TensorInfo]) -> list[Array]:
                self.device.get(remote, local)
                return read_tensors(local, infos)

            write_tensors(
                local, [inputs[info.name] for info in manifest.inputs], shaped=manifest.varies
            )
            self.device.put(local, given)
            self.runner(arguments, timeout=self.time_limit(2))
            names = [info.name for info in manifest.outputs]
            outputs = dict(zip(names, fetch(output, manifest.outputs), strict=True))
            if not layers:
                return Inference(outputs, [])
            dumped = iter(
                fetch(dump, [info for layer in manifest.layers for info in layer.outputs])
            )
        written = ({info.name: next(dumped) for info in each.outputs} for each in manifest.layers)
        # A layer that was skipped has written nothing.
        return Inference(
            outputs, [{name: v for name, v in layer.items() if v.size} for layer in written]
        )

    def predict_many(
        self,
        pictures: Sequence[Array],
        thresholds: Thresholds,
        *,
        masks: bool = False,
        threads: int | None = None,
    ) -> list[Prediction]:
        """The answers for HxWx3 RGB pictures, which the device preprocesses too."""
        samples = [((each.shape[1], each.shape[0]), [each]) for each in pictures]
        arguments = ["--threads", str(threads)] if threads else []
        return self._answers([*arguments, "--predict"], samples, thresholds, masks)

    def decode_many(
        self,
        outputs: Sequence[Mapping[str, Array]],
        sizes: Sequence[tuple[int, int]],
        thresholds: Thresholds,
        *,
        masks: bool = False,
    ) -> list[Prediction]:
        """What the bundle's own decoder makes of outputs, for pictures of these sizes."""
        samples = [
            (size, [each[info.name] for info in self.manifest.outputs])
            for size, each in zip(sizes, outputs, strict=True)
        ]
        return self._answers(["--threads", "1", "--decode"], samples, thresholds, masks)

    def _answers(
        self,
        arguments: Sequence[str],
        samples: Sequence[tuple[tuple[int, int], Sequence[Array]]],
        thresholds: Thresholds,
        masks: bool,
    ) -> list[Prediction]:
        given = f"{self.work}/input.bin"
        tensors = [each for size, own in samples for each in (np.array(size, np.int32), *own)]
        if self.device.is_remote:
            with tempfile.NamedTemporaryFile(prefix="edgeinfer-") as local:
                write_tensors(Path(local.name), tensors)
                self.device.put(Path(local.name), given)
        else:
            write_tensors(Path(given), tensors)
        limits = [f"--{key.replace('_', '-')}={value}" for key, value in vars(thresholds).items()]
        answer = self.runner(
            [*arguments, given, *limits, *["--masks"] * masks],
            timeout=self.time_limit(len(samples)),
        )
        try:
            return [
                read_prediction(result, self.manifest, size, masks=masks)
                for result, (size, _) in zip(answer["results"], samples, strict=True)
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise DeviceError(
                f"The runner on {self.device.name} printed no answers for these pictures: "
                f"{safe_excerpt(str(error), 200)}"
            ) from error

    def failure(self, result: ScriptResult) -> EdgeinferError:
        """Explain a runner's exit status."""
        runner = f"The runner on {self.device.name}"
        if result.status == 1 and self.manifest.options.get("debug"):
            return CheckFailed(f"{runner} failed a debug check: {result.complaint}")
        if result.status == 2:
            return UsageError(f"{runner} refused to run: {result.complaint}")
        if result.status == 128 + signal.SIGKILL:
            return DeviceError(f"{runner} was killed, most likely for lack of memory.")
        if result.status == 128 + signal.SIGILL:
            return DeviceError(
                f"{runner} met an instruction that the CPU lacks. Check the compiler flags of "
                f"the target {self.manifest.target.name}."
            )
        return DeviceError(f"{runner} failed: {result.complaint}")


@contextmanager
def staged(device: Device, bundle: Path, progress: Progress = SILENT) -> Iterator[Staged]:
    """Several bundles may be staged on one device at once."""
    manifest = read_manifest(bundle)
    if not device.is_remote:
        with _in_place(device, manifest, bundle) as here:
            yield here
        return
    items = bundle_items(bundle)
    facts = preflight(device, manifest.model, [manifest], progress)
    directory = ModelDirectory.under(facts.directory, device, manifest.model)
    with locked(directory):
        push = Push(directory, items, [manifest], progress)
        apply_steps(push.steps(), directory.place, [], progress, dry_run=False)
        yield Staged(device, manifest, bundle, push.root, push.work)
        device.run(shlex.join(["rm", "-rf", push.root, push.work]), timeout=60)


@contextmanager
def _in_place(device: Device, manifest: Manifest, bundle: Path) -> Iterator[Staged]:
    runner = bundle / "bin" / "runner"
    if not runner.is_file():
        raise UsageError(f"{runner} is missing. Build the bundle again.")
    if not os.access(runner, os.X_OK):
        raise UsageError(f"{runner} is not executable. Run: chmod +x {shlex.quote(str(runner))}")
    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as work:
        yield Staged(device, manifest, bundle, str(bundle.absolute()), work)
