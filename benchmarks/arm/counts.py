"""Makes of counter.c's report the instructions, cycles and traffic of each function."""

import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from benchmarks.arm.pipeline import Pipeline
from benchmarks.arm.symbols import Mapped, function_at
from benchmarks.server import EngineFailed

_SAMPLES = 150
_MOST_INSTRUCTIONS_ELSEWHERE = 100_000
_LEAST_SHARE_LISTED = 0.005


class Cost(BaseModel):
    instructions: int = 0
    cycles: int = 0
    dram_bytes: int = 0


class Count(Cost):
    """Of one inference."""

    # The costliest, first to last.
    functions: dict[str, Cost]


class _Block(NamedTuple):
    address: int
    runs: int
    dram_bytes: int
    words: list[int]


def summarise(report: str, pipeline: Pipeline) -> Count:
    blocks, windows, maps = _parse(report)
    assembly = pipeline.disassemble({word for block in blocks.values() for word in block.words})
    owners = {number: function_at(block.address, maps) for number, block in blocks.items()}
    costs: dict[str, Cost] = defaultdict(Cost)
    for number, block in blocks.items():
        costs[owners[number]].instructions += block.runs * len(block.words)
        costs[owners[number]].dram_bytes += block.dram_bytes

    count = min(_SAMPLES, len(windows))
    samples = [windows[(2 * index + 1) * len(windows) // (2 * count)] for index in range(count)]
    traces = [[assembly[word] for n in sample for word in blocks[n].words] for sample in samples]
    rates = [c / len(trace) for c, trace in zip(pipeline.cycles(traces), traces, strict=True)]
    # A function's rate is that of the samples it appears in, and is applied to its exact count.
    seen: Counter[str] = Counter()
    spent: dict[str, float] = defaultdict(float)
    for sample, rate in zip(samples, rates, strict=True):
        for number in sample:
            seen[owners[number]] += len(blocks[number].words)
            spent[owners[number]] += len(blocks[number].words) * rate
    usual_rate = statistics.mean(rates)
    for name, cost in costs.items():
        rate = spent[name] / seen[name] if seen[name] else usual_rate
        cost.cycles = round(cost.instructions * rate)

    cycles = sum(cost.cycles for cost in costs.values())
    ranked = sorted(costs.items(), key=lambda item: -item[1].cycles)
    return Count(
        instructions=sum(cost.instructions for cost in costs.values()),
        cycles=cycles,
        dram_bytes=sum(cost.dram_bytes for cost in costs.values()),
        functions={name: c for name, c in ranked if c.cycles >= _LEAST_SHARE_LISTED * cycles},
    )


def _parse(report: str) -> tuple[dict[int, _Block], list[list[int]], list[Mapped]]:
    blocks, windows, maps = {}, [], []
    for line in report.splitlines():
        kind, _, rest = line.partition(" ")
        if kind == "block":
            number, address, runs, dram_bytes, *words = map(int, rest.split())
            blocks[number] = _Block(address, runs, dram_bytes, words)
        elif kind == "window":
            windows.append([int(number) for number in rest.split()])
        elif kind == "map" and "/" in rest:
            span, _, offset, _, _, path = rest.split(maxsplit=5)
            begin, end = (int(address, 16) for address in span.split("-"))
            maps.append(Mapped(begin, end, int(offset, 16), Path(path)))
        elif kind == "others" and int(rest) > _MOST_INSTRUCTIONS_ELSEWHERE:
            raise EngineFailed("it worked on other threads, which are not counted")
    if not blocks:
        raise EngineFailed("it ended before the inference that is counted did")
    return blocks, windows, maps
