"""Runs a model in its bundle's runner, which stays loaded in a child process.

That serves the bundles that cannot be loaded into this one, such as other CPUs' under QEMU.
"""

import json
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from edgeinfer.core.arrays import Array
from edgeinfer.core.binding.prediction import Prediction, Question
from edgeinfer.core.errors import InputError, UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.predictions import read_prediction
from edgeinfer.core.tensor_file import read_tensors, write_tensors
from edgeinfer.deploy.device import ScriptResult
from edgeinfer.deploy.local import this_machine
from edgeinfer.deploy.staging import staged


class RunnerEngine:
    def __init__(self, bundle: Path, manifest: Manifest, threads: int | None) -> None:
        self._manifest = manifest
        self._lock = threading.Lock()
        with ExitStack() as resources:
            device = resources.enter_context(this_machine(manifest))
            self._staged = resources.enter_context(staged(device, bundle))
            work = Path(self._staged.work)
            self._input, self._output = work / "input.bin", work / "output.bin"
            zeros = [np.zeros(i.least_shape or i.shape, i.dtype) for i in manifest.inputs]
            write_tensors(self._input, zeros, shaped=manifest.varies)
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

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with self._lock:
            answer = self._ask(b"1\n", inputs, shaped=self._manifest.varies)
            if refusal := json.loads(answer.decode(errors="replace")).get("refusal"):
                raise InputError(f"{self._manifest.model} failed: {refusal}.")
            return read_tensors(self._output, self._manifest.outputs)

    def predict(self, question: Question) -> Prediction:
        frame = question.frame
        size = (frame.width, frame.height)
        numbers = (*size, frame.format, frame.encoding, *question.region, question.max_detections)
        tensors = [
            np.array(numbers, np.int32),
            np.array([question.confidence, question.iou], np.float32),
            np.concatenate([plane.ravel() for plane in frame.planes]),
        ]
        with self._lock:
            answer = self._ask(b"predict\n", tensors)
        found = read_prediction(json.loads(answer), self._manifest, size, masks=True)
        masks = None
        if found.mask_runs is not None:
            each = [found.mask(index) for index in range(len(found.scores))]
            masks = np.array(each, np.bool_).reshape(-1, frame.height, frame.width)
        return Prediction(
            found.boxes, found.scores, found.classes, list(found.labels), masks, found.keypoints
        )

    def close(self) -> None:
        with self._lock:
            self._release()

    def reset(self) -> None:
        with self._lock:
            if self._manifest.state:
                self._ask(b"reset\n", [])

    def set_seed(self, seed: int) -> None:
        with self._lock:
            if any(layer.kernel == "noise" for layer in self._manifest.layers):
                self._ask(f"seed {seed}\n".encode(), [])

    def _ask(self, line: bytes, tensors: Sequence[Array], *, shaped: bool = False) -> bytes:
        if not self._release.alive:
            raise UsageError(f"{self._manifest.model} is closed. Load it again.")
        write_tensors(self._input, tensors, shaped=shaped)
        try:
            assert self._runner.stdin
            with suppress(BrokenPipeError):
                self._runner.stdin.write(line)
            return self._await_answer()
        except BaseException:
            self._release()  # A late answer would be taken for the next call's.
            raise

    def _await_answer(self) -> bytes:
        assert self._runner.stdout
        answer = bytearray()
        while chunk := self._runner.stdout.read(1 << 16):
            answer += chunk
            if chunk.endswith(b"\n"):
                return bytes(answer)
        status = self._runner.wait()
        self._stderr.seek(0)
        complaint = self._stderr.read().decode(errors="replace")
        # As a shell reports a signal.
        raise self._staged.failure(
            ScriptResult(128 - status if status < 0 else status, "", complaint)
        )
