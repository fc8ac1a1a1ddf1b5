"""Times engines in turns, so that a machine's drift falls on all of them alike."""

import contextlib
import os
import statistics
from collections.abc import Sequence

from benchmarks.cases import Case
from benchmarks.engines import Engine
from benchmarks.outputs import check_outputs
from benchmarks.results import Entry
from benchmarks.server import EngineFailed, Server, serving

_TURN_MS = 200
# The first runs of a turn refill the caches and wake the threads.
_UNTIMED_SHARE = 0.2


def race(entrants: Sequence[tuple[Case, Engine]], threads: int, rounds: int) -> list[Entry]:
    entries = [
        Entry(
            engine=engine.name,
            is_ours=engine.is_ours,
            held_to_avx2=engine.held_to_avx2,
            baseline_of=engine.baseline_of,
        )
        for _, engine in entrants
    ]
    with contextlib.ExitStack() as stack:
        # Engines inherit these CPUs. On a shared host some are busier than others, and an engine
        # that is free to choose stays where it began.
        allowed = os.sched_getaffinity(0)
        stack.callback(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, sorted(allowed)[-threads:])
        running: list[tuple[Entry, Server, int]] = []
        for (_, engine), entry in zip(entrants, entries, strict=True):
            try:
                # The first start only brings the engine's files into the page cache.
                with serving(engine.command(threads)):
                    pass
                server = stack.enter_context(serving(engine.command(threads)))
                runs = max(2, round(_TURN_MS / min(server.run(3).samples_ms)))
                running.append((entry, server, min(runs, 10_000)))
            except EngineFailed as error:
                entry.problem = str(error)
        for _ in range(rounds):
            for entry, server, runs in running:
                if not entry.problem:
                    _take_turn(entry, server, runs)
            running = running[1:] + running[:1]
    for (case, engine), entry in zip(entrants, entries, strict=True):
        if not entry.problem:
            # Those of the last timed inference.
            entry.problem, entry.relative_error = check_outputs(
                case, engine.outputs(), engine.name, is_ours=engine.is_ours
            )
    return entries


def _take_turn(entry: Entry, server: Server, runs: int) -> None:
    untimed = max(1, int(runs * _UNTIMED_SHARE))
    try:
        reply = server.run(untimed + runs)
    except EngineFailed as error:
        entry.problem = str(error)
        return
    entry.rounds_ms.append(statistics.median(reply.samples_ms[untimed:]))
    entry.first_result_ms = reply.first_result_ms
    entry.peak_memory_bytes = reply.peak_memory_bytes
