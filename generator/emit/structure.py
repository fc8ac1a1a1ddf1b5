"""The structure hash: equal for two programs only if one's weights.bin suits the other."""

import hashlib
import json
from dataclasses import asdict, astuple

import numpy as np

from edgeinfer.generator.emit.identity import Identity
from edgeinfer.generator.ops import Activation, Window
from edgeinfer.generator.program import Argument, Code, Image, Learned, Parameters, Program
from edgeinfer.generator.symbolic import formula, varies
from edgeinfer.generator.view import View

# Raise this when a kernel's weights change their order or meaning while its call and their shapes
# stay the same. tests/generator/emit/test_structure.py tells when.
PACKING_VERSION = 2


def structure_hash(program: Program, identity: Identity) -> str:
    """Names and weight values are left out: exporting again changes the one, training the other.
    So is edgeinfer's version: an upgrade that plans and packs alike must not strand a program.

    Preprocessing, decoding and labels are compiled in, and weights trained for others would be
    wrong with them without any sign, so they count.
    """
    profile, preprocessing = program.profile, identity.preprocessing
    structure = {
        "packing": PACKING_VERSION,
        "target": [profile.architecture, profile.isa, profile.alignment],
        "config": program.config,
        "tiles": [condition.text for condition in program.assertions],
        "inputs": [(tensor.dtype.name, tensor.shape) for tensor in program.inputs],
        "outputs": [(tensor.dtype.name, tensor.shape) for tensor in program.outputs],
        "calls": [_plain((call.op, *call.extra)) for call in program.calls],
        "weights": [
            (w.buffer.offset, w.value.dtype.name, w.value.shape, w.packing) for w in program.weights
        ],
        "memory": [program.arena_bytes, program.scratch_bytes],
        # Without the defaults, so that a setting added later changes no hash.
        "preprocessing": preprocessing and preprocessing.model_dump(exclude_defaults=True),
        "labels": identity.labels,
    }
    task = identity.task
    # Where a float classifier's scores are follows from its output, so its hash stays as it was.
    if task and (task.name != "classify" or task.layout.fields["scores"].scale != 1):
        structure["task"] = asdict(task)
    symbols = program.sizes.symbols
    if symbols:
        structure["sizes"] = [(symbol.least, symbol.most, symbol.given_by) for symbol in symbols]

    if program.state:
        structure["state"] = [
            (_plain(s.before), s.input.shape, s.output.shape) for s in program.state
        ]

    def plain_size(size: int) -> int | str:
        return formula(size, lambda s: f"#{symbols.index(s)}") if varies(size) else int(size)

    text = json.dumps(structure, sort_keys=True, default=plain_size)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(argument: Argument) -> object:
    """As JSON's types, with places in memory and no name from the model."""
    match argument:
        case Parameters():
            return argument.struct, {name: _plain(value) for name, value in argument.arguments()}
        case tuple():
            return [_plain(item) for item in argument]
        case View(buffer):
            place = buffer.space.value, buffer.index, buffer.offset
            return *place, argument.offset, argument.dtype.name
        case Learned():
            return _plain(argument.view), argument.function
        case Image():
            return _plain(argument.view), argument.dtype.name, argument.layout
        case Code() | Window() | Activation():
            return [_plain(value) for value in astuple(argument)]
        case np.generic():
            return argument.item()
    return argument
