"""Serves what an application does with its networks, the same Python around either engine.

python -m benchmarks.varying.programs ENGINE PROGRAM INPUTS.npz OUTPUTS.npz THREADS NETWORK...
"""

import importlib
import runpy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers import Arrays, Infer, Job, Peer, onnxruntime_session, read_arrays, serve

Tensors = dict[str, NDArray[Any]]

EXAMPLE_FOLDER = Path(__file__).parents[2] / "examples" / "transcribe"
EXAMPLE = runpy.run_path(str(EXAMPLE_FOLDER / "transcribe.py"))
# What loading a bundle imports. Like a peer's import, that is left out of the memory.
_OUR_MODULES = ("_served_model", "_bundle.files", "core.binding.engine", "profiles.host")


Network = Callable[[Tensors], Tensors]


class Session:
    """ONNX Runtime's, with a cache that goes from each call's outputs to the next one's inputs."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._first_input = session.get_inputs()[0].name
        self._outputs = [each.name for each in session.get_outputs()]
        self._empty = {
            each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
            for each in session.get_inputs()
            if each.name.startswith("past_key_values")
        }
        self.reset()

    def __call__(self, inputs: Tensors | NDArray[Any]) -> Tensors:
        named = inputs if isinstance(inputs, dict) else {self._first_input: inputs}
        values = self._session.run(None, {**named, **self._cache})
        outputs = dict(zip(self._outputs, values, strict=True))
        for name in self._cache:
            if (present := outputs.pop(name.replace("past_key_values", "present"))).size:
                self._cache[name] = present
        return outputs

    def reset(self) -> None:
        self._cache = dict(self._empty)


def embed(networks: Sequence[Network], inputs: Arrays) -> Arrays:
    names = ("input_ids", "attention_mask", "token_type_ids")
    return list(networks[0](dict(zip(names, inputs, strict=True))).values())


def speak(networks: Sequence[Network], inputs: Arrays) -> Arrays:
    names = ("input", "input_lengths", "scales")
    return list(networks[0](dict(zip(names, inputs, strict=True))).values())


def transcribe(networks: Sequence[Network], inputs: Arrays) -> Arrays:
    """From a spectrogram to tokens."""
    return [np.array(EXAMPLE["transcribe"](*networks, inputs[0]))]


Program = Callable[[Sequence[Network], Arrays], Arrays]
_PROGRAMS: dict[str, Program] = {each.__name__: each for each in (embed, speak, transcribe)}


def _load(engine: str, program: Program, paths: Sequence[str], module: Any, job: Job) -> Infer:
    networks = [
        module.load(path, threads=job.threads)
        if engine == "edgeinfer"
        else Session(onnxruntime_session(module, Path(path), job.threads))
        for path in paths
    ]
    return partial(program, networks, job.inputs)


def main(engine: str, program: str, given: str, written: str, threads: str, *paths: str) -> None:
    for name in _OUR_MODULES if engine == "edgeinfer" else ():
        importlib.import_module(f"edgeinfer.{name}")
    peer = Peer(engine, engine, partial(_load, engine, _PROGRAMS[program], paths))
    serve(peer, Job(Path(paths[0]), "", read_arrays(Path(given)), int(threads)), Path(written))


if __name__ == "__main__":
    main(*sys.argv[1:])
