"""Pairs the outputs and inputs that --state names, and checks that each pair can be one tensor."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from edgeinfer.core.errors import UsageError
from edgeinfer.core.suggestions import suggest
from edgeinfer.generator.frontend.inputs import Sizes
from edgeinfer.generator.frontend.readers.agreement import common_length
from edgeinfer.generator.graph import Tensor, format_shape
from edgeinfer.generator.symbolic import kept_symbol, symbols_of


def state_names(
    patterns: Mapping[str, str], outputs: Sequence[str], inputs: Collection[str]
) -> dict[str, str]:
    """Each output that is state, by its input, in the order of `inputs`."""
    found: dict[str, str] = {}
    for written, read in patterns.items():
        if written.count("*") != read.count("*"):
            raise UsageError(f"--state {written}={read} needs as many * on one side as the other.")
        pattern = re.compile("(.*?)".join(map(re.escape, written.split("*"))), re.DOTALL)
        matches = [match for name in outputs if (match := pattern.fullmatch(name))]
        if not matches:
            hint = suggest(written, outputs, "Outputs")
            hint = "Write OUTPUT=INPUT, in that order." if written in inputs else hint
            raise UsageError(f"--state names {written!r}, and the model has no such output. {hint}")
        for match in matches:
            parts = zip(read.split("*"), (*match.groups(), ""), strict=True)
            name = "".join(text + filled for text, filled in parts)
            if name not in inputs:
                raise UsageError(
                    f"--state gives {match.string!r} to {name!r}, and the model has no such input. "
                    + suggest(name, inputs, "Inputs")
                )
            if name in found or match.string in found.values():
                twice = name if name in found else match.string
                raise UsageError(f"--state names {twice!r} twice. Pair one output with one input.")
            found[name] = match.string
    return {name: found[name] for name in inputs if name in found}


def with_kept_sizes(shapes: Mapping[str, Sizes], state: Collection[str]) -> dict[str, Sizes]:
    """A size that only the state has is the context's to keep, and not the caller's to give."""
    changes: dict[int | str, int | str] = {}
    given = {size for name, shape in shapes.items() if name not in state for size in shape}
    for name in state:
        for axis, size in enumerate(shapes[name]):
            if not isinstance(size, str) and size not in given:
                for symbol in symbols_of(size):
                    source = f"axis {axis} of the state {name!r}"
                    changes.setdefault(size, replace(symbol, given_by="state", source=source).size)
    return {name: tuple(changes.get(n, n) for n in shape) for name, shape in shapes.items()}


def check_state(read: Tensor, written: Tensor) -> None:
    """An output that is always empty suits any input, since it leaves the state as it is."""
    if not written.size:
        return
    if (read.dtype, len(read.shape)) != (written.dtype, len(written.shape)):
        way_out = "Pair it with the input that it is meant for."
    elif any(
        not kept_symbol(old) and common_length(old, new) is None
        for old, new in zip(read.shape, written.shape, strict=True)
    ):
        way_out = "Give an axis that grows a range with --shape, such as 0..255."
    else:
        return
    raise UsageError(
        f"--state cannot keep {written.name!r} ({written.dtype} {format_shape(written.shape)}) as "
        f"{read.name!r} ({read.dtype} {format_shape(read.shape)}). {way_out}"
    )
