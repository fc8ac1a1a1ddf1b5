"""A bundle that Python calls on NumPy arrays.

The bundle's own runner stays loaded in a child process. That serves static libraries and, under
QEMU, other CPUs' bundles, neither of which could be loaded into this process.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from edgeinfer.core.errors import UsageError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


def load(bundle: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """Load a bundle on this machine: directly where its CPU can, else under QEMU."""
    return Model(bundle, threads=threads)


class Model:
    """Calls from several threads take turns. It keeps the weights that it was loaded with."""

    name: str
    # Each one's shape and NumPy type, by ONNX name.
    inputs: dict[str, tuple[tuple[int, ...], str]]
    outputs: dict[str, tuple[tuple[int, ...], str]]
    labels: tuple[str, ...]
    emulated: bool

    def __init__(self, bundle: str | os.PathLike[str], *, threads: int | None = None) -> None:
        import numpy as np

        from edgeinfer.core.manifest import read_manifest
        from edgeinfer.core.tensor_file import write_tensors
        from edgeinfer.deploy.local import this_machine
        from edgeinfer.deploy.staging import staged

        self._manifest = manifest = read_manifest(Path(bundle))
        self.name, self.labels = manifest.model, manifest.labels
        self.inputs = {info.name: (info.shape, info.dtype) for info in manifest.inputs}
        self.outputs = {info.name: (info.shape, info.dtype) for info in manifest.outputs}
        self._lock = threading.Lock()
        with ExitStack() as resources:
            device = resources.enter_context(this_machine(manifest))
            self._staged = resources.enter_context(staged(device, Path(bundle)))
            self.emulated = self._staged.emulated
            work = Path(self._staged.work)
            self._input, self._output = work / "input.bin", work / "output.bin"
            write_tensors(self._input, [np.zeros(*kind) for kind in self.inputs.values()])
            command = [*device.emulator, f"{self._staged.root}/bin/runner", "--serve"]
            command += ["--input", str(self._input), "--output", str(self._output)]
            command += [] if threads is None else ["--threads", str(threads)]
            self._stderr = resources.enter_context(tempfile.TemporaryFile())
            # In a session of its own, so that a Ctrl-C between calls does not unload the model.
            self._runner = resources.enter_context(
                subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=self._stderr,
                    start_new_session=True,
                )
            )
            resources.callback(self._runner.kill)
            self._await_answer()
            self._release = weakref.finalize(self, resources.pop_all().close)

    def __call__(self, inputs: Mapping[str, ArrayLike] | ArrayLike) -> dict[str, NDArray[Any]]:
        """Every output by its ONNX name. A model with one input takes its array alone, too."""
        from edgeinfer.core.binding.inputs import conform_all
        from edgeinfer.core.tensor_file import read_tensors, write_tensors

        named = inputs if isinstance(inputs, Mapping) else dict.fromkeys([*self.inputs][:1], inputs)
        if set(named) < set(self.inputs):
            raise UsageError(f"{self.name} takes a dict of these arrays: {', '.join(self.inputs)}.")
        arrays = conform_all(named, self._manifest.inputs)
        with self._lock:
            if not self._release.alive:
                raise UsageError(f"{self.name} is closed. Load it again.")
            write_tensors(self._input, [arrays[name] for name in self.inputs])
            try:
                assert self._runner.stdin
                with suppress(BrokenPipeError):
                    self._runner.stdin.write(b"1\n")
                self._await_answer()
            except BaseException:
                self._release()  # A late answer would be taken for the next call's.
                raise
            results = read_tensors(self._output, self._manifest.outputs)
        return dict(zip(self.outputs, results, strict=True))

    def close(self) -> None:
        with self._lock:
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _await_answer(self) -> None:
        from edgeinfer.deploy.device import ScriptResult

        assert self._runner.stdout
        while chunk := self._runner.stdout.read(1 << 16):
            if chunk.endswith(b"\n"):
                return
        status = self._runner.wait()
        self._stderr.seek(0)
        complaint = self._stderr.read().decode(errors="replace")
        # As a shell reports a signal.
        raise self._staged.failure(
            ScriptResult(128 - status if status < 0 else status, "", complaint)
        )
