"""Writes all of a bundle that needs no compiler, and describes it in a manifest."""

from collections.abc import Iterable
from pathlib import Path

from edgeinfer.core.manifest import (
    LayerInfo,
    Manifest,
    SizeInfo,
    StateInfo,
    TargetInfo,
    TensorInfo,
    WeightInfo,
)
from edgeinfer.generator.emit.identity import Identity, symbol_prefix
from edgeinfer.generator.emit.sources import source_files
from edgeinfer.generator.emit.structure import structure_hash
from edgeinfer.generator.emit.table import layer_table
from edgeinfer.generator.emit.text import shown
from edgeinfer.generator.emit.usage import live_arena_bytes, weight_bytes
from edgeinfer.generator.emit.weights import aligned, tensors_start, write_weights
from edgeinfer.generator.graph import Tensor
from edgeinfer.generator.program import Program
from edgeinfer.generator.symbolic import greatest, varies


def emit_bundle(program: Program, directory: Path, identity: Identity) -> Manifest:
    """Write src/, include/, weights.bin and graph.txt. The same input gives the same bytes."""
    structure = structure_hash(program, identity)
    sources = source_files(program, identity, structure)
    files = {f"src/{path}": text for path, text in sources.items()}
    files |= {path: text for path, text in sources.items() if path.startswith("include/")}
    remark = " (random weights)" if identity.random_weights else ""
    files["graph.txt"] = f"model   {shown(identity.name)}{remark}\n{layer_table(program)}"
    for path, text in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(text, encoding="utf-8")
    write_weights(program, structure, directory / "weights.bin")
    return _manifest(program, identity, structure)


def _manifest(program: Program, identity: Identity, structure: str) -> Manifest:
    layers = (
        LayerInfo(
            name=call.name,
            operator=call.operator,
            kernel=call.kernel,
            nodes=tuple(origin.name for origin in call.origins),
            inputs=_infos(tensor for tensor, _ in call.reads),
            outputs=_infos(tensor for tensor, _ in call.dumped),
            flops=greatest(call.flops),
            flops_formula=str(call.flops) if varies(call.flops) else None,
            taken=str(call.taken) if varies(call.taken) else None,
            bytes=call.dram_bytes,
            weight_bytes=weight_bytes(call),
            live_arena_bytes=live,
            precision=call.precision,
        )
        for call, live in zip(program.calls, live_arena_bytes(program), strict=True)
    )
    weights = (
        WeightInfo(
            name=weight.buffer.name,
            shape=weight.value.shape,
            dtype=weight.value.dtype.name,
            offset=tensors_start(program) + weight.buffer.offset,
            length=weight.value.nbytes,
        )
        for weight in program.weights
    )
    steering = program.sizes.steering
    return Manifest(
        edgeinfer_version=identity.version,
        model=identity.name,
        symbol_prefix=symbol_prefix(identity.name, program.profile),
        source=identity.source,
        random_weights=identity.random_weights,
        target=TargetInfo.model_validate(program.profile, from_attributes=True),
        precision=program.precision,
        inputs=_infos(program.inputs),
        outputs=_infos(program.outputs),
        layers=tuple(layers),
        weights=tuple(weights),
        arena_bytes=aligned(program.arena_bytes, program),
        scratch_bytes_per_thread=aligned(program.scratch_bytes, program),
        structure_hash=structure,
        preprocessing=identity.preprocessing,
        labels=identity.labels,
        sizes=tuple(
            SizeInfo.model_validate({**vars(s), "steered_by": steering.get(s)})
            for s in program.sizes.symbols
        ),
        state=tuple(StateInfo(input=s.input.info, output=s.output.info) for s in program.state),
        state_bytes=program.state_bytes,
        sample_sizes=tuple({s.name: n for s, n in each.items()} for each in program.sizes.samples),
        task=identity.task.name if identity.task else None,
        keypoints=identity.task.layout.keypoint_count if identity.task else 0,
    )


def _infos(tensors: Iterable[Tensor]) -> tuple[TensorInfo, ...]:
    return tuple(tensor.info for tensor in tensors)
