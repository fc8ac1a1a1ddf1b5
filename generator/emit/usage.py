"""How much memory each layer uses."""

from itertools import accumulate

from edgeinfer.generator.plan.arena import lifetimes
from edgeinfer.generator.program import Call, Program
from edgeinfer.generator.view import Buffer, Space


def buffers_in(call: Call, space: Space) -> list[Buffer]:
    return list(dict.fromkeys(view.buffer for view in call.views() if view.buffer.space is space))


def weight_bytes(call: Call) -> int:
    return sum(buffer.nbytes for buffer in buffers_in(call, Space.WEIGHTS))


def live_arena_bytes(program: Program) -> list[int]:
    """For each layer, the size of the buffers that are in use or still needed."""
    changes = [0] * (len(program.calls) + 1)
    for buffer, (first, last) in lifetimes(program.calls).items():
        changes[first] += buffer.nbytes
        changes[last + 1] -= buffer.nbytes
    return [min(live, program.arena_bytes) for live in accumulate(changes[:-1])]
