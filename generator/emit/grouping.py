"""Groups layers into blocks (a function each) and stages (a file each), by their ONNX names."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from edgeinfer.generator.emit.text import identifier
from edgeinfer.generator.program import Call
from edgeinfer.generator.view import Space

# Past these sizes a function is hard to read and a file holds up a parallel build.
_MOST_IN_BLOCK = 24
_MOST_IN_STAGE = 48
# A run of unnamed layers this short is glue around named blocks.
_GLUE = 6
_LEAST_IN_BLOCK = 3


@dataclass(frozen=True)
class Block:
    name: str
    layers: Sequence[int]


@dataclass(frozen=True)
class Stage:
    name: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class _Scope:
    stage: str
    block: str


def group(calls: Sequence[Call]) -> list[Stage]:
    """Block names end in `_NUMBER` or `_block`, or are `stem` or `head`: never a word of C++."""
    runs = _runs(calls)
    cuts = _narrow_points(calls)
    # A stage reads the sizes as it starts, so one ends where a size is found.
    ends = {at for at, call in enumerate(calls) if call.finds}
    block_names, stage_names = _Namer(), _Namer()
    stages = []
    for stage, members in groupby(runs, key=lambda run: run[0] and run[0].stage):
        blocks = [
            Block(block_names.name(scope.block if scope else "block", numbered=not scope), layers)
            for scope, run in members
            for layers in _split(run, cuts, ends, _MOST_IN_BLOCK if scope else _LEAST_IN_BLOCK)
        ]
        stages += [Stage(stage or "layers", part) for part in _files(blocks, ends)]
    return [
        Stage(stage_names.name(stage.name), stage.blocks) for stage in _merge_small(stages, ends)
    ]


def words_of(parts: Sequence[str]) -> list[str]:
    """The words of a path through modules, such as layer2, layer2.0 and conv1."""
    words: list[str] = []
    parent: list[str] = []
    for part in parts:
        own = [word for word in map(identifier, part.split(".")) if word]
        # PyTorch repeats the name of a Sequential in those of its members.
        words += own[len(parent) :] if own[: len(parent)] == parent else own
        parent = own
    return words


def _scope(name: str) -> _Scope | None:
    """/layer2/layer2.0/conv1/Conv and layer2.0.conv1 are both in block layer2_0 of stage layer2."""
    words = words_of(name.split("/")[:-1] if "/" in name else [name])
    if "/" not in name:
        words = words[:-1]
    numbered = next((at for at, word in enumerate(words) if word.isdigit()), None)
    if numbered is not None:
        stage = _with_letter("_".join(words[:numbered]))
        return _Scope(stage, f"{stage}_{words[numbered][:9]}")
    if len(words) < (2 if "/" in name else 1):
        return None
    stage = _with_letter(words[0])
    return _Scope(stage, f"{stage}_block")


def _with_letter(name: str) -> str:
    name = name[:40].rstrip("_")
    return name if re.match("[a-z]", name) else f"block_{name}".rstrip("_")


def _runs(calls: Sequence[Call]) -> list[tuple[_Scope | None, list[int]]]:
    scopes = [
        next(filter(None, (_scope(origin.name) for origin in call.origins)), None) for call in calls
    ]
    found = [(scope, list(run)) for scope, run in groupby(range(len(calls)), scopes.__getitem__)]
    runs: list[tuple[_Scope | None, list[int]]] = []
    for at, (scope, layers) in enumerate(found):
        if scope is None and len(found) > 1 and len(layers) <= _GLUE:
            ends = {0: _Scope("stem", "stem"), len(found) - 1: _Scope("head", "head")}
            scope = ends.get(at) or runs[-1][0]
        if runs and runs[-1][0] == scope:
            runs[-1][1].extend(layers)
        else:
            runs.append((scope, layers))
    return runs


def _narrow_points(calls: Sequence[Call]) -> set[int]:
    """The layers after which a single tensor is still needed, as between residual blocks."""
    last_read = {view.buffer: at for at, call in enumerate(calls) for _, view in call.reads}
    live = set()
    points = set()
    for at, call in enumerate(calls):
        live |= {view.buffer for _, view in call.writes if view.buffer.space is Space.ARENA}
        live = {buffer for buffer in live if last_read.get(buffer, at) > at}
        if len(live) <= 1:
            points.add(at)
    return points


def _split(layers: list[int], cuts: set[int], ends: set[int], least: int) -> Iterator[list[int]]:
    start = 0
    for end, layer in enumerate(layers, 1):
        size = end - start
        if (
            end == len(layers)
            or size == _MOST_IN_BLOCK
            or layer in ends
            or (size >= least and layer in cuts)
        ):
            yield layers[start:end]
            start = end


def _size(blocks: Sequence[Block]) -> int:
    return sum(len(block.layers) for block in blocks)


def _files(blocks: list[Block], ends: set[int]) -> list[list[Block]]:
    parts: list[list[Block]] = [[]]
    for block in blocks:
        if _size([*parts[-1], block]) > _MOST_IN_STAGE or (
            parts[-1] and block.layers[0] - 1 in ends
        ):
            parts.append([])
        parts[-1].append(block)
    return parts


def _merge_small(stages: list[Stage], ends: set[int]) -> list[Stage]:
    """Names that change at every layer would cost a run of the compiler for each."""
    if len(stages) <= 12:
        return stages
    merged: list[Stage] = []
    for stage in stages:
        can_join = merged and stage.blocks[0].layers[0] - 1 not in ends
        if can_join and _size(blocks := [*merged[-1].blocks, *stage.blocks]) <= _MOST_IN_BLOCK:
            merged[-1] = Stage(merged[-1].name, blocks)
        else:
            merged.append(stage)
    return merged


class _Namer:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._uses: Counter[str] = Counter()

    def name(self, wanted: str, *, numbered: bool = False) -> str:
        while True:
            self._uses[wanted] += 1
            use = self._uses[wanted]
            name = f"{wanted}_{use}" if numbered else f"{wanted}_part_{use}" if use > 1 else wanted
            if name not in self._taken:
                self._taken.add(name)
                return name
