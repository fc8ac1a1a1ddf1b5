"""Made-up measurements, for the tests of what is done with them."""

from edgeinfer.core.manifest import Manifest
from edgeinfer.deploy.benchmark.measure import layer_timings
from edgeinfer.deploy.benchmark.result import BenchmarkResult, Telemetry, Timing
from edgeinfer.deploy.report import BuildInfo, DeviceReport


def _layer(name, flops, traffic):
    tensors = [{"name": name, "shape": [1], "dtype": "float32"}]
    return {
        **{"name": name, "operator": "Conv", "kernel": "direct", "nodes": [name]},
        **{"inputs": [], "outputs": tensors, "flops": flops, "bytes": traffic},
        **{"weight_bytes": 0, "live_arena_bytes": 4096},
    }


MANIFEST = Manifest(
    edgeinfer_version="0",
    model="net",
    symbol_prefix="net",
    source="net.onnx",
    target={
        **{"name": "board", "architecture": "aarch64", "cpu_features": [], "emulator_cpu": ""},
        **{"cores": 4, "peak_gflops_per_core": 12, "bandwidth_gb_s": 4},
    },
    inputs=[],
    outputs=[],
    layers=[_layer("arithmetic", 240_000_000, 1000), _layer("memory", 1000, 8_000_000)],
    weights=[],
    arena_bytes=8192,
    scratch_bytes_per_thread=0,
    structure_hash="0" * 64,
)


def timed(samples_by_threads, name="board", **fields):
    sweep = [Timing.of(threads, 0, samples) for threads, samples in samples_by_threads.items()]
    defaults = {
        **{"emulated": False, "flags": [], "sweep": sweep},
        **{"load_ms": 1, "first_result_ms": 2, "peak_memory_bytes": 3},
        "layers": layer_timings(MANIFEST, [16, 4], 1),
        "telemetry": Telemetry(before={}, during=[], after={}),
    }
    result = BenchmarkResult(**dict(sweep[-1]), **(defaults | fields))
    return DeviceReport(
        name=name,
        model="net",
        emulated=result.emulated,
        benchmark=result,
        build=BuildInfo.of(MANIFEST),
    )
