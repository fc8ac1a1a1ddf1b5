"""How large a model may be. A small file can describe a huge one, so sizes are checked first."""

GIB = 1 << 30

MAX_NODES = 100_000
# Functions and If branches inside one another.
MAX_NESTING = 32
MAX_RANK = 32
# Axes longer than one; kMaxAxes in kernels/ei/ops/axes.h.
MAX_LONG_AXES = 12
MAX_TENSOR_BYTES = GIB
MAX_FOLDED_BYTES = GIB * 5 // 4
# Multiply-adds, or their like, in folding and inlining: a few seconds.
MAX_IMPORT_STEPS = 30_000_000_000
# All the inputs, and likewise all the outputs.
MAX_INTERFACE_BYTES = GIB
MAX_LAID_OUT_BYTES = 4 * GIB
# Positions along one axis of a Pad, Resize or ScatterND.
MAX_TABLE_ENTRIES = 1 << 24
# The arena, and likewise a thread's scratch.
MAX_ARENA_BYTES = 8 * GIB
# Of one Loop, which is unrolled.
MAX_TRIPS = 1000
# Protocol Buffers cannot hold more.
MAX_MODEL_BYTES = 2 * GIB - 1


def format_bytes(count: int) -> str:
    return f"{count / GIB:,.2f} GiB" if count < GIB << 40 else "more than a zettabyte"
