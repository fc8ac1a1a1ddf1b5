"""The one way to ONNX Runtime, which is slow to load and must send nothing anywhere."""

import os
from typing import Any

from onnx import ModelProto

# For the models that we write. ONNX Runtime lags behind onnx, and newer versions add only element
# types that edgeinfer refuses.
IR_VERSION = 10


def load_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def open_session(model: ModelProto, *, is_one_node: bool = False) -> Any:
    """With its optimiser off, so that it computes the graph as it is written."""
    onnxruntime = load_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    # Waiting threads would take the cores from a device that is this machine.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if is_one_node:
        # The same bits on any number of cores, and no arena that its results would keep alive.
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
