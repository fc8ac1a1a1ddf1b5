"""Serves one peer engine in a process of its own, with the protocol of `runner --serve`.

    python -m benchmarks.peers ENGINE FOLDER THREADS

Python and the engine's import are left out of the peer's memory and time to first result.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Sequence[NDArray[Any]]
Infer = Callable[[], Arrays]


def _onnxruntime(ort: Any, folder: Path, inputs: Arrays, threads: int) -> Infer:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = ort.InferenceSession(str(folder / "model.onnx"), options, ["CPUExecutionProvider"])
    feeds = {info.name: array for info, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feeds)


def _openvino(openvino: Any, folder: Path, inputs: Arrays, threads: int) -> Infer:
    siblings = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology/thread_siblings_list")
    cores = len({path.read_text() for path in siblings})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # Not bf16 or fp16. Quantised layers stay int8.
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": threads > cores,  # Else it would use fewer threads than we do.
    }
    model = openvino.Core().compile_model(str(folder / "model.onnx"), "CPU", settings)
    request = model.create_infer_request()
    for index, array in enumerate(inputs):
        request.set_input_tensor(index, openvino.Tensor(array, shared_memory=True))
    return lambda: request.infer(share_outputs=True).to_tuple()


def _ncnn(ncnn: Any, folder: Path, inputs: Arrays, threads: int) -> Infer:
    net = ncnn.Net()
    net.opt.num_threads = threads
    for option in ("vulkan_compute", "fp16_packed", "fp16_storage", "fp16_arithmetic"):
        setattr(net.opt, f"use_{option}", False)
    net.opt.use_bf16_storage = False
    stem = folder / "ncnn" / "model"
    if net.load_param(f"{stem}.ncnn.param") or net.load_model(f"{stem}.ncnn.bin"):
        sys.exit("ncnn cannot load the converted model")
    names = [f"out{index}" for index in range(len(net.output_names()))]
    narrowed = [array.astype(np.int32) if array.dtype == np.int64 else array for array in inputs]

    def infer_one(item: int) -> Arrays:
        with net.create_extractor() as extractor:
            for index, array in enumerate(narrowed):
                extractor.input(f"in{index}", ncnn.Mat(array[item]).clone())
            return [np.asarray(extractor.extract(name)[1]) for name in names]

    # Its tensors have no batch axis, so a batch is one call for each item.
    batch = range(len(inputs[0]))
    if len(batch) == 1:
        return lambda: infer_one(0)
    return lambda: [np.stack(parts) for parts in zip(*map(infer_one, batch), strict=True)]


PEERS = {"onnxruntime": _onnxruntime, "openvino": _openvino, "ncnn": _ncnn}

# OpenVINO sends no usage reports from what it takes for a CI job.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}


def _memory_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def serve(engine: str, folder: Path, threads: int) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What an engine prints must not mix with the replies.
    os.environ.update(NO_TELEMETRY)
    module = importlib.import_module(engine)
    with np.load(folder / "inputs.npz") as archive:
        inputs = [archive[name] for name in archive.files]

    idle_bytes, started = _memory_bytes("VmRSS"), time.perf_counter()
    infer = PEERS[engine](module, folder, inputs, threads)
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
        np.savez(folder / f"{engine}.npz", *outputs)
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
