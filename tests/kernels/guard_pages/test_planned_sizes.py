"""No kernel touches memory beyond what the planner gave it, before the start or past the end."""

import dataclasses
import re
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from edgeinfer.checking.calibration import quantise_model
from edgeinfer.generator.emit import emit_bundle
from edgeinfer.generator.frontend.importer import import_model
from edgeinfer.generator.frontend.tflite.importer import import_tflite
from edgeinfer.generator.frontend.tflite.load import load_tflite
from edgeinfer.generator.plan.sizes import CACHE_LINE, align
from edgeinfer.generator.program import Parameters, float_literal
from edgeinfer.generator.symbolic import evaluate
from edgeinfer.generator.view import Space
from tests.support.batched import plan_together, with_feeds
from tests.support.compiled import (
    IDENTITY,
    check_call,
    compile_objects,
    compiler_for,
    emulator_for,
    random_feeds,
    with_tiny_caches,
)
from tests.support.convnet import ConvNet
from tests.support.data_sizes import feeds_for, finding_program
from tests.support.dynamic_layers import byte_weights, dynamic_layers
from tests.support.operator_cases import case, normal
from tests.support.quantised import QuantisedNet
from tests.support.random_graphs import random_graph
from tests.support.ranged import feeds_at, plan_ranged
from tests.support.ranged_graphs import ranged_graph, sizes_to_try
from tests.support.tflite_nets import detections, small_classifier

HERE = Path(__file__).parent
# As Kind in call_frame.h.
KINDS = [Space.ARENA, Space.WEIGHTS, Space.INPUT, Space.OUTPUT, "scratch", Space.TRACE]


class Guarded:
    """The generated code and the kernels of some (model, feeds) cases, linked with main.cpp."""

    def __init__(self, program, feeds, folder):
        self.program, self.folder = program, folder
        # By kind and number: the size, and any contents.
        self.regions, self.sizes = {}, {}
        views = [view for call in program.calls for view in call.views()]
        values = {weight.buffer: weight.value for weight in program.weights}
        for number, buffer in enumerate(dict.fromkeys(view.buffer for view in views)):
            if buffer.space in (Space.ARENA, Space.WEIGHTS, Space.TRACE):
                buffer.offset = buffer.index = number
            value = feeds[buffer.name] if buffer.space is Space.INPUT else values.get(buffer)
            contents = b"" if value is None else value.tobytes()
            self.regions[buffer.space, buffer.index] = buffer.nbytes, contents
        for number, call in enumerate(program.calls):
            # Kernels may rely on its starting a cache line.
            self.regions["scratch", number] = align(call.scratch_bytes, CACHE_LINE), b""
        self._build(dataclasses.replace(program, weights=[]))

    def resize(self, sizes, feeds=None):
        """Shrinks each buffer to the bytes that its views reach at these sizes, or else at most."""
        self.sizes = {s: sizes.get(s.name, s.most) for s in self.program.sizes.symbols}
        feeds, reach = feeds or feeds_at(self.program, sizes), {}
        for view in (view for call in self.program.calls for view in call.views()):
            shape, strides = (
                [evaluate(n, self.sizes) for n in v] for v in (view.shape, view.strides)
            )
            last = sum(max((n - 1) * step, 0) for n, step in zip(shape, strides, strict=True))
            end = (evaluate(view.offset, self.sizes) + last + 1) * view.dtype.itemsize * all(shape)
            reach[view.buffer] = max(reach.get(view.buffer, 0), int(end))
        for buffer, size in reach.items():
            assert size <= buffer.nbytes, buffer.name
            if buffer.space is Space.INPUT:
                contents = feeds[buffer.name].tobytes()
                self.regions[buffer.space, buffer.index] = len(contents), contents
            elif buffer.space is not Space.WEIGHTS:
                self.regions[buffer.space, buffer.index] = size, b""

    def _build(self, program):
        folder, profile = self.folder, program.profile
        emit_bundle(program, folder, IDENTITY)
        kernels = [path.name for path in (folder / "src/ei").iterdir() if path.is_dir()]
        folders = [f"ei/{name}" for name in kernels if name not in ("runtime", "vision")]
        objects = compile_objects(folder, profile, folders)

        shutil.copy(HERE / "call_frame.h", folder / "src/ei/runtime")
        whole = (HERE / "main.cpp").read_text()
        for unit in (folder / "src/model").glob("*.cpp"):
            whole += unit.read_text() if unit.stem not in ("api", "description") else ""
            unit.unlink()
        (folder / "src/model/whole.cpp").write_text(whole + default_checks(program))
        objects += compile_objects(folder, profile, ["model"])
        static = ["-static"] if emulator_for(profile) else []
        check_call([compiler_for(profile, "gcc"), *objects, "-o", folder / "run", "-lm", *static])

    def run(self, edge="end", threads=1, shrunk=None, by=CACHE_LINE):
        """The exit status, and the last layer that started."""
        with (self.folder / "regions").open("wb") as file:
            for (kind, number), (size, contents) in self.regions.items():
                size -= by * ((kind, number) == shrunk)
                file.write(struct.pack("<3Q", KINDS.index(kind), number, size) + contents[:size])
        command = [*emulator_for(self.program.profile), "./run", "regions", edge, str(threads)]
        command += map(str, self.sizes.values())
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return done.returncode, int(done.stdout.split()[-1])

    def assert_stays_inside(self):
        for edge, threads in [("end", 1), ("end", 3), ("start", 1), ("start", 3)]:
            status, last = self.run(edge, threads)
            call = self.program.calls[last]
            assert status == 0, f"{call.name} ({call.kernel}) at an {edge}, on {threads} threads"
            assert call is self.program.calls[-1]


def default_checks(program):
    """A number at its default in Python is not emitted, so C++ must have the same default."""

    def checks(kind, value):
        if isinstance(value, tuple):
            for item in filter(lambda item: isinstance(item, Parameters | tuple), value):
                yield from checks(getattr(item, "struct", None), item)
        elif isinstance(value, Parameters):
            kind = value.struct if value.converts else kind
            for field in dataclasses.fields(value):
                if isinstance(field.default, int | float):
                    yield f"assert(({kind}{{}}.{field.name} == {float_literal(field.default)}));"
            for name, inner in value.arguments():
                yield from checks(f"decltype({kind}::{name})", inner)

    lines = {line: None for call in program.calls for line in checks(call.op.struct, call.op)}
    start = "namespace EI_NAMESPACE { __attribute__((constructor)) void check_defaults() {"
    return "\n".join([start, *lines, "} }\n"])


def operators():
    """Odd sizes for every kernel of ei/ops."""
    picture, ints = (2, 19, 5, 7), {"dtype": "int64"}
    window = "kernel_shape=[3,2], pads=[1,0,1,1]"
    pair = {"s": normal(19), "b": normal(19)}
    yield case(picture, "y = Softmax<axis=1>(x) z = LogSoftmax(x)", "y z")
    yield case(picture, "y = CumSum(x, a) z = ArgMax<axis=1>(x)", "y z", a=2)
    yield case(picture, "y, z = TopK<axis=1>(x, k)", "y z", k=[9])
    yield case(picture, "y = ReduceMean(x, a)", last=True, a=[2, 3])
    yield case(picture, "y = ReduceSum(x, a) z = Mod(x, a)", "y z", a=[3], **ints)
    yield case(picture, "y = Gather<axis=1>(x, i)", more="int64[3] i", feeds={"i": [0, 18, -19]})
    tied = "e = Gather(w, x) t = Transpose(w) y = MatMul(e, t)"
    yield case((2,), tied, feeds={"x": [0, 74]}, w=normal(75, 21), **ints)
    yield case(picture, "y = LRN<size=5>(x)", last=True)
    yield case(picture, "y = InstanceNormalization(x, s, b)", last=True, **pair)
    yield case((3, 19), "y = LayerNormalization(x, s, b)", **pair)
    yield case(picture, f"y = AveragePool<{window}>(x) z, i = MaxPool<{window}>(x)", "y z i")
    yield case((1, 3, 4, 5, 3), "y = Conv<pads=[1,0,1,0,1,1]>(x, w)", w=normal(9, 3, 2, 2, 2))
    yield case(picture, 'y = Pad<mode="reflect">(x, p)', last=True, p=[0, 0, 1, 2, 0, 0, 2, 1])
    yield case(picture, 'y = Resize<mode="cubic">(x, "", s)', last=True, s=[1, 1, 1.5, 2.0])
    yield case(picture, "y = GridSample(x, g)", last=True, more="float[2,3,5,2] g")
    yield case((3, 21, 37), "y = Transpose<perm=[0,2,1]>(x)")
    yield case((3, 21, 37), "y = Transpose<perm=[0,2,1]>(x)", dtype="uint8")
    yield case((3, 37), "y = Slice(x, a, b, a, b2)", a=[1], b=[37], b2=[2])
    yield case((2, 7, 19), "y = MatMul(x, m)", more="float[2,19,21] m")
    body = "a = MatMul(x, k) b = Add(a, m) c = Softmax(b) y = MatMul(c, v)"
    yield case((2, 7, 5), body, more="float[2,5,19] k, float[2,19,3] v, float[7,19] m")
    step = "float[2,301,37] k, float[2,301,35] v, float[301] m"
    body = "t = Transpose<perm=[0,2,1]>(k) " + body.replace("(x, k)", "(x, t)")
    yield case((2, 1, 37), body, "y c", more=step)
    yield case((2, 13, 37), body, more=step)
    scatter = {"more": "int64[3,1] i, float[3,19,5,7] u", "feeds": {"i": [[1], [2], [-3]]}}
    yield case(picture, "y = ScatterND(x, i, u)", **scatter)
    yield case((3, 5, 5), "y = Det(x)")
    body = "y = RoiAlign<output_height=2>(x, r, i) z = MaxRoiPool<pooled_shape=[2,3]>(x, s)"
    yield case(picture, body, "y z", r=[[-2, -2, 9.0, 9]], i=[1], s=[[1, -2, -2, 9.0, 9]])
    lstm = {"w": normal(1, 28, 5), "r": normal(1, 28, 7)}
    yield case((3, 2, 5), "y = LSTM<hidden_size=7>(x, w, r)", **lstm)


def convolutions():
    net = ConvNet()
    x = net.relu(net.conv(net.input(1, 3, 61, 45), 19, 7, 2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = net.op("Add", x, net.conv(net.relu6(net.conv(net.conv(x, 41), 41, 3, group=41)), 19))
    wide = net.conv(net.input(1, 35, 23, 25), 37, 3)
    yield with_feeds(net.model(x, net.conv(wide, 33, 3, 2), net.conv(wide, 5)))


def integer_layers():
    net = QuantisedNet()
    x = net.conv(net.input((2, 3, 13, 11)), 37, (3, 3), (2, 1))
    net.add(net.conv(net.conv(x, 37, (3, 3), group=37), 37), x)
    net.conv(x, 19, (3, 3), dtype=np.float32)
    net.average_pool(net.max_pool(x, (3, 3), (2, 2), (1, 1, 1, 1)))
    net.conv(net.input((1, 64, 3, 5), np.int8), 21)
    net.dense(net.input((1, 301)), 77)
    net.multiply(x, net.input((1, 37, 1, 1)))
    x = net.input((2, 12, 5, 7), np.int8)
    for stride in (1, 2):
        net.conv(x, 12, (3, 3), (stride, stride), group=12, only=[-5, 9])
    net.add(x, net.hidden(net.leaky_relu(net.hidden(net.conv(x, 12)))))
    yield net.model(), net.feeds
    yield from dynamic_layers()
    yield from (byte_weights(rows, np.uint8) for rows in (1, 7))


def tflite_layers(folder):
    """Kernels that no ONNX case above reaches."""
    net = small_classifier()
    x = net.input(3, 5, 19, dtype="int8", steps=(0.1, 0))
    net.op("SOFTMAX", x, options="Softmax", beta=1.0, to=((), "int8", (1 / 256, -128)))
    detections(net, max_classes_per_detection=3)
    detections(net, use_regular_nms=True)
    graph = import_tflite(load_tflite(net.save(folder / "net.tflite")))
    return graph, random_feeds([tensor.info for tensor in graph.inputs])


def quantised_graphs(seeds):
    for seed in seeds:
        model, feeds = random_graph(seed, steps=30)
        graph = import_model(model)
        yield quantise_model(model, graph.inputs, graph.outputs, [feeds]), feeds


ON_HALVES = {"HalfElementwise", "MeanOfHalves"}


@pytest.mark.parametrize("target", ["native", "pi-cm4"])
def test_fp32_and_int8(target, tmp_path):
    cases = [*operators(), *convolutions(), *map(random_graph, range(3)), tflite_layers(tmp_path)]
    program, feeds = plan_together([*cases, *integer_layers(), *quantised_graphs([1])], target)
    Guarded(program, feeds, tmp_path).assert_stays_inside()

    kernels = Path(__file__).parents[3] / "kernels/ei/ops"
    text = "".join(path.read_text() for path in kernels.glob("*.h"))
    runnable = set(re.findall(r"void run\(const Workers& workers, const (\w+)", text))
    runnable -= {"WriteSizes", "SamplePositions"}  # In test_sizes_that_vary.
    assert runnable - ON_HALVES <= {call.op.struct.partition("<")[0] for call in program.calls}


def test_a_gate_in_halves(tmp_path):
    net = ConvNet()
    x = net.conv(net.input(2, 3, 7, 5), 37, 3)
    gate = net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x), 37))
    case = with_feeds(net.model(net.conv(net.op("Mul", x, gate), 8)))
    program, feeds = plan_together([case], "orin-nx", precision="fp16-fast")
    assert {call.op.struct for call in program.calls} >= ON_HALVES
    Guarded(program, feeds, tmp_path).assert_stays_inside()


@pytest.mark.parametrize(
    "target",
    [
        "native",
        "orin-nx",
        pytest.param("pi-cm4", marks=pytest.mark.slow),
        pytest.param("pi-5", marks=pytest.mark.slow),
    ],
)
def test_fp16_in_small_blocks(target, tmp_path):
    cases = [*convolutions(), *map(random_graph, range(3, 6))]
    program, feeds = plan_together(cases, with_tiny_caches(target), precision="fp16")
    assert "fp16" in {call.precision for call in program.calls}
    Guarded(program, feeds, tmp_path).assert_stays_inside()


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("target", ["native", "x86-avx2", "portable", "pi-cm4", "pi-5"])
def test_many(target, precision, tmp_path):
    cases = [*operators(), *convolutions(), *map(random_graph, range(100, 140))]
    if precision == "fp32":
        cases += [*integer_layers(), *quantised_graphs(range(2, 8))]
    Guarded(*plan_together(cases, target, precision=precision), tmp_path).assert_stays_inside()


def assert_inside_at_each_size(seeds, target, folder, quantised=(), **options):
    cases = [ranged_graph(seed) for seed in seeds]
    for model, shapes in (ranged_graph(seed, steps=20) for seed in quantised):
        graph = import_model(model, shapes=shapes)
        feeds = random_feeds([graph.inputs[0].info])
        cases.append((quantise_model(model, graph.inputs, graph.outputs, [feeds]), shapes))
    program = plan_ranged(cases, target, **options)
    guarded = Guarded(program, feeds_at(program, sizes_to_try(0)[0]), folder)
    for sizes in sizes_to_try(seeds[0], count=12):
        guarded.resize(sizes)
        guarded.assert_stays_inside()


def test_sizes_that_vary(tmp_path):
    assert_inside_at_each_size(range(500, 506), with_tiny_caches("native"), tmp_path, [506])


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16", "fp16-fast"])
@pytest.mark.parametrize("target", ["native", "pi-cm4", "pi-5"])
def test_many_sizes_that_vary(target, precision, tmp_path):
    profile = with_tiny_caches(target) if precision == "fp32" else target
    quantised = range(640, 650) if precision == "fp32" else ()
    assert_inside_at_each_size(range(600, 630), profile, tmp_path, quantised, precision=precision)


def test_sizes_from_data(tmp_path):
    guarded = Guarded(finding_program(), feeds_for(30, 1), tmp_path)
    for count, share in [(30, 1), (30, 0), (7, 0.4), (0, 1)]:
        guarded.resize({"count": count}, feeds_for(count, share))
        guarded.assert_stays_inside()


def small_program():
    net = ConvNet()
    x = net.conv(net.input(1, 32, 24, 24), 32, 3)
    cases = [with_feeds(net.model(net.op("LRN", x, size=17)))]
    return plan_together(cases, "pi-cm4")


def test_a_size_that_is_too_small_is_caught(tmp_path):
    program, feeds = small_program()
    guarded = Guarded(program, feeds, tmp_path)
    guarded.assert_stays_inside()
    # A convolution's working memory is padded, and part of it serves other thread counts.
    number, conv = next((n, c) for n, c in enumerate(program.calls) if c.temporaries)
    (planes,) = (view.buffer for view in conv.temporaries)
    assert guarded.run("end", 3, (Space.ARENA, planes.index), planes.nbytes // 2)[0] != 0

    padded = [(Space.ARENA, planes.index), ("scratch", number)]
    tight = [key for key, (size, _) in guarded.regions.items() if size and key not in padded]
    assert {kind for kind, _ in tight} == set(KINDS) - {Space.TRACE}
    assert [key for key in tight if guarded.run(shrunk=key)[0] != -signal.SIGSEGV] == []


def test_generated_code_asserts_that_the_scratch_is_enough(tmp_path):
    program, feeds = small_program()
    number, lrn = next((n, c) for n, c in enumerate(program.calls) if c.op.struct == "Lrn")
    lrn.scratch_bytes -= 1
    assert Guarded(program, feeds, tmp_path).run() == (-signal.SIGABRT, number)
