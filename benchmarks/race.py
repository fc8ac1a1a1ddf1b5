"""Times engines in turns, so that a machine's drift falls on all of them alike."""

import contextlib
import os
import statistics
from collections.abc import Sequence

from benchmarks.cases import Case
from benchmarks.engines import Engine
from benchmarks.results import Entry
from benchmarks.server import EngineFailed, Server, serving
from edgeinfer.checking.parity.compare import compare
from edgeinfer.checking.parity.limits import TOLERANCE
from edgeinfer.checking.parity.noise import snr_db
from edgeinfer.generator.graph import BYTES, FLOAT

_TURN_MS = 200
# The first runs of a turn refill the caches and wake the threads.
_UNTIMED_SHARE = 0.2
# A peer's larger Winograd tiles round more than ours, which is no reason to leave it out.
_PEER_TOLERANCE = 10 * TOLERANCE
# Single rounding steps compound, until two right int8 engines differ by up to 8% of the largest
# logit. Few values come near that, which the second limit holds an engine to.
_QUANTISED_TOLERANCE = 0.1
_QUANTISED_LEAST_DB = 25


def race(entrants: Sequence[tuple[Case, Engine]], threads: int, rounds: int) -> list[Entry]:
    entries = [Entry(engine=engine.name, is_ours=engine.is_ours) for _, engine in entrants]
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
            _check_outputs(entry, engine, case)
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


def _check_outputs(entry: Entry, engine: Engine, case: Case) -> None:
    """Of the last timed inference."""
    outputs = engine.outputs()
    if [array.size for array in outputs] != [array.size for array in case.expected.values()]:
        entry.problem = "wrong output: the sizes are not the model's"
        return
    tolerance = TOLERANCE if engine.is_ours else _PEER_TOLERANCE
    tolerance = _QUANTISED_TOLERANCE if case.is_quantised else tolerance
    for actual, (name, expected) in zip(outputs, case.expected.items(), strict=True):
        # ncnn drops the batch axis and narrows integers.
        actual = actual.reshape(expected.shape).astype(expected.dtype)
        if case.is_quantised and expected.dtype in BYTES:
            actual, expected = actual.astype(FLOAT), expected.astype(FLOAT)
        parity = compare(name, actual, expected, tolerance)
        entry.relative_error = max(entry.relative_error, parity.relative_error)
        if not parity.passed:
            entry.problem = f"wrong output: {name} {parity.problem}"
        elif case.is_quantised and (ratio := snr_db(actual, expected)) < _QUANTISED_LEAST_DB:
            entry.problem = f"wrong output: {name} has a signal-to-noise ratio of {ratio:.0f} dB"
