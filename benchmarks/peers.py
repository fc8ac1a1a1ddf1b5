"""Serves one peer engine in a process of its own, with the protocol of `runner --serve`.

    python -m benchmarks.peers ENGINE MODEL PRECISION INPUTS.npz OUTPUTS.npz THREADS

Python and the engine's import are left out of the peer's memory and time to first result.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = Sequence[NDArray[Any]]
Infer = Callable[[], Iterable[NDArray[Any]]]


class Job(NamedTuple):
    model: Path
    precision: str
    inputs: Arrays
    threads: int


def onnxruntime_session(ort: Any, model: Path, threads: int) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    return ort.InferenceSession(str(model), options, ["CPUExecutionProvider"])


def _onnxruntime(ort: Any, job: Job) -> Infer:
    session = onnxruntime_session(ort, job.model, job.threads)
    feeds = {info.name: array for info, array in zip(session.get_inputs(), job.inputs, strict=True)}
    return lambda: session.run(None, feeds)


def _openvino(openvino: Any, job: Job) -> Infer:
    siblings = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology/thread_siblings_list")
    cores = len({path.read_text() for path in siblings})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        # Left alone it may pick bf16. Quantised layers stay int8.
        "INFERENCE_PRECISION_HINT": "f16" if job.precision == "fp16" else "f32",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": job.threads > cores,  # Else it would use fewer than we do.
    }
    model = openvino.Core().compile_model(str(job.model), "CPU", settings)
    request = model.create_infer_request()
    for index, array in enumerate(job.inputs):
        request.set_input_tensor(index, openvino.Tensor(array, shared_memory=True))
    return lambda: request.infer(share_outputs=True).to_tuple()


def load_ncnn(ncnn: Any, folder: Path, threads: int, use_half: bool) -> Any:
    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic"):
        setattr(net.opt, f"use_{option}", use_half)
    net.opt.use_vulkan_compute = net.opt.use_bf16_storage = False
    stem = folder / "model"
    if net.load_param(f"{stem}.ncnn.param") or net.load_model(f"{stem}.ncnn.bin"):
        sys.exit("ncnn cannot load the converted model")
    return net


def _ncnn(ncnn: Any, job: Job) -> Infer:
    net = load_ncnn(ncnn, job.model.parent, job.threads, use_half=job.precision != "fp32")
    names = [f"out{index}" for index in range(len(net.output_names()))]
    narrowed = [
        array.astype(np.int32) if array.dtype == np.int64 else array for array in job.inputs
    ]
    # Its tensors have no batch axis, so a batch is one call for each item.
    batch = [[ncnn.Mat(part).clone() for part in item] for item in zip(*narrowed, strict=True)]

    def infer_one(item: list[Any]) -> Arrays:
        with net.create_extractor() as extractor:
            for index, tensor in enumerate(item):
                extractor.input(f"in{index}", tensor)
            return [np.asarray(extractor.extract(name)[1]) for name in names]

    if len(batch) == 1:
        return lambda: infer_one(batch[0])
    return lambda: [np.stack(parts) for parts in zip(*map(infer_one, batch), strict=True)]


def _litert(litert: Any, job: Job) -> Infer:
    """With XNNPACK, which is its default."""
    interpreter = litert.Interpreter(str(job.model), num_threads=job.threads)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), job.inputs, strict=True):
        is_moved = details["name"].startswith(CHANNELS_LAST)
        interpreter.set_tensor(details["index"], np.moveaxis(array, 1, 3) if is_moved else array)
    outputs = [details["index"] for details in interpreter.get_output_details()]

    def infer() -> Iterable[NDArray[Any]]:
        interpreter.invoke()
        return map(interpreter.get_tensor, outputs)  # Copied only if they are looked at.

    return infer


class Peer(NamedTuple):
    package: str
    module: str
    load: Callable[[Any, Job], Infer]


PEERS = {
    "litert": Peer("ai-edge-litert", "ai_edge_litert.interpreter", _litert),
    "ncnn": Peer("ncnn", "ncnn", _ncnn),
    "onnxruntime": Peer("onnxruntime", "onnxruntime", _onnxruntime),
    "openvino": Peer("openvino", "openvino", _openvino),
}

# Begins the name of a converted model's input that is NHWC where the original's is NCHW.
CHANNELS_LAST = "channels last: "

# OpenVINO sends no usage reports from what it takes for a CI job.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}


def _memory_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def read_arrays(path: Path) -> list[NDArray[Any]]:
    with np.load(path) as archive:
        return [archive[name] for name in archive.files]


def serve(peer: Peer, job: Job, written: Path) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What an engine prints must not mix with the replies.
    os.environ.update(NO_TELEMETRY)
    module = importlib.import_module(peer.module)

    idle_bytes, started = _memory_bytes("VmRSS"), time.perf_counter()
    infer = peer.load(module, job)
    outputs = infer()
    first_result_ms = (time.perf_counter() - started) * 1e3
    print("{}", file=replies, flush=True)

    for line in sys.stdin:
        samples_ms = []
        for _ in range(int(line)):
            before = time.perf_counter()
            outputs = infer()
            samples_ms.append((time.perf_counter() - before) * 1e3)
        reply = {
            "samples_ms": samples_ms,
            "first_result_ms": first_result_ms,
            "peak_memory_bytes": _memory_bytes("VmHWM") - idle_bytes,
        }
        np.savez(written, *outputs)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    engine, model, precision, given, written, threads = sys.argv[1:]
    job = Job(Path(model), precision, read_arrays(Path(given)), int(threads))
    serve(PEERS[engine], job, Path(written))
