"""The Arm race's method, on programs whose counts are known by hand."""

import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.arm import in_order
from benchmarks.arm.boards import BOARDS
from benchmarks.arm.counts import Count, summarise
from benchmarks.arm.emulator import Emulator
from benchmarks.arm.entrants import Entrant, measure
from benchmarks.arm.results import Entry, Race, Results, markdown
from benchmarks.arm.rows import Row, find_rows
from benchmarks.arm.symbols import address_of
from benchmarks.cases import Case
from benchmarks.server import EngineFailed
from edgeinfer.profiles import load_profile
from tests.support.compiled import check_call, compiler_for, emulator_for

# Each inference reads `lines` cache lines, in four instructions each.
PROGRAM = """
.global _start
_start: mov x19, #{inferences}
1:      bl infer
        subs x19, x19, #1
        b.ne 1b
        mov x0, #0
        mov x8, #93
        svc #0
infer:  b sweep
sweep:  adr x1, data
        mov x2, #{lines}
2:      ldr x3, [x1], #64
        fmla v0.4s, v1.4s, v2.4s
        subs x2, x2, #1
        b.ne 2b
        ret
.bss
.balign 64
data:   .skip 64 * {lines}
"""
TWO_CYCLES_EACH = SimpleNamespace(
    disassemble=lambda words: dict.fromkeys(words, "nop"),
    cycles=lambda traces: [2 * len(trace) for trace in traces],
)


def count_sweep(folder, lines, inferences=3):
    profile = load_profile("pi-cm4")
    if not emulator_for(profile):
        pytest.skip("the Arm race runs on x86-64")
    version = re.search(r"version (\d+)", subprocess.getoutput("qemu-aarch64 --version"))
    if int(version[1]) != 7:
        pytest.skip("the counter is written for Debian 12's QEMU")
    source, program = folder / "sweep.s", folder / "a, sweep"
    source.write_text(PROGRAM.format(lines=lines, inferences=inferences))
    check_call([compiler_for(profile), "-nostdlib", "-static", source, "-o", program])
    emulator = Emulator(BOARDS["pi-cm4"], folder, folder / "work, here")
    emulator.prepare()
    return summarise(emulator.report([program], address_of("infer", program)), TWO_CYCLES_EACH)


# The board's last cache holds 16,384 lines.
@pytest.mark.parametrize(("lines", "dram_bytes"), [(8192, 0), (32768, 64 * 32768)])
def test_one_warm_inference_is_counted(tmp_path, lines, dram_bytes):
    count = count_sweep(tmp_path, lines)
    assert count.functions["sweep"].instructions == 4 * lines + 3
    assert count.instructions == 4 * lines + 6
    assert (count.cycles, count.dram_bytes) == (2 * count.instructions, dram_bytes)


def test_a_program_that_ends_early_has_no_count(tmp_path):
    with pytest.raises(EngineFailed, match="ended before"):
        count_sweep(tmp_path, 16, inferences=2)


@pytest.mark.parametrize(
    ("load", "a53", "a55"),
    [("ldr q{n}, [x0]", 12, 12), ("ldr d{n}, [x0]", 8, 4), ("ldr x1{n}, [x0]", 4, 4)],
)
def test_in_order_cores_issue_only_narrow_loads_beside_multiplies(load, a53, a55):
    pair = (load, "fmla v1{n}.4s, v20.4s, v21.4s")
    lines = [line.format(n=n) for n in range(4) for line in pair]
    assert (in_order.cycles("A53", lines), in_order.cycles("A55", lines)) == (a53, a55)


def test_a_float_sum_waits_for_the_last_and_an_integer_sum_does_not():
    assert in_order.cycles("A55", ["fmla v0.4s, v1.4s, v2.4s"] * 3) == 9
    assert in_order.cycles("A55", ["sdot v0.4s, v1.16b, v2.16b"] * 3) == 3


def test_a_count_is_kept_until_the_model_changes(tmp_path):
    model, counted = tmp_path / "model", []
    (tmp_path / "inputs.bin").touch()

    def count():
        counted.append(model.read_text())
        return Count(cycles=len(counted), functions={})

    case = Case("m", tmp_path, {}, {"y": np.float32([1])})
    entrant = Entrant(
        "peer", [model], count, lambda path: path.touch(), lambda _: [np.float32([2])]
    )
    emulator = Emulator(BOARDS["pi-5"], tmp_path, tmp_path)
    for text, cycles in [("a", 1), ("b", 2), ("a", 1)]:
        model.write_text(text)
        entry = measure(case, emulator, entrant, check=False)
        assert (entry.count.cycles, entry.problem) == (cycles, "")
    assert "wrong output" in measure(case, emulator, entrant, check=True).problem
    assert counted == ["a", "b"]


def test_the_ratio_is_against_the_best_correct_peer():
    def entry(engine, millions, problem=""):
        count = Count(cycles=millions * 10**6, dram_bytes=3 * 10**6, functions={})
        return Entry(engine=engine, count=count, problem=problem)

    entries = [entry("edgeinfer", 20), entry("a", 50), entry("b", 30), entry("c", 1, "wrong")]
    races = [Race(board="pi-5", model="m", entries=entries)]
    text = " ".join(markdown(Results(versions={}, outputs_checked=False, races=races)).split())
    assert "| pi-5 (A76) | m | 20.0 / 3.0 | 50.0 / 3.0 | 30.0 / 3.0 | – | 1.50 |" in text
    assert "not checked" in text
    assert "wrong (it counted 1.0 / 3.0)" in text


def test_a_board_narrows_a_suite_and_sets_a_models_precision():
    assert {row.board for row in find_rows(["standard"], ["pi-3"], [])} == {"pi-3"}
    assert find_rows(["a.onnx"], ["pi-5", "pi-cm4"], []) == [
        Row("pi-5", "a.onnx", "fp16-fast"),
        Row("pi-cm4", "a.onnx", "fp32"),
    ]
    assert find_rows(["a.onnx"], [], ["fp32"]) == [Row("pi-5", "a.onnx", "fp32")]
