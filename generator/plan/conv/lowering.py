"""Turns Conv, Dense, MaxPool2d and Chain nodes into calls."""

from collections.abc import Callable
from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import Node, Tensor, is_a
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import chains, channelwise, direct, stem, winograd
from edgeinfer.generator.plan.conv.choose import decide, ranked_candidates
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer, as_image
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.conv.operands import Kernel, Operands, Ring
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.plan.sizes import CACHE_LINE, align
from edgeinfer.generator.program import Decision, Op
from edgeinfer.generator.view import View, channels_last

_KERNELS: dict[str, Callable[[Builder, Layer, Operands, Choice], Kernel]] = {
    "direct": direct.kernel,
    stem.ALGORITHM: stem.kernel,
    **dict.fromkeys(winograd.TILES, winograd.kernel),
}


class _Tensors:
    """Finds the views of one call's tensors, as images, and remembers them for the call."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.reads: list[tuple[Tensor, View]] = []
        self.writes: list[tuple[Tensor, View]] = []

    def operands(self, layer: Layer, source: Ring | None, target: Ring | None) -> Operands:
        node = layer.node
        any_strides = not layer.is_channelwise and direct.copies_input(layer)
        return Operands(
            input=source or self._read(node, node.input(0), any_strides),
            shortcut=self._read(node, layer.shortcut) if layer.shortcut else None,
            residual=self._read(node, layer.residual) if layer.residual else None,
            output=target or self._write(node),
        )

    def _read(self, node: Node, tensor: Tensor, any_strides: bool = False) -> View:
        builder = self._builder
        if is_a(node, ops.Dense):
            view = builder.contiguous(node, tensor, tuple(range(len(tensor.shape))))
            if as_image(node, tensor, view) is None:
                view = builder.dense(node, tensor)
        elif any_strides:
            view = builder.view(tensor)
        else:
            view = builder.contiguous(node, tensor, channels_last(4))
        return self._note(self.reads, node, tensor, view)

    def _write(self, node: Node) -> View:
        shape = node.output.shape
        if is_a(node, ops.Dense):
            # With one long axis of rows, any place that the builder picks is a matrix.
            stacked = sum(length > 1 for length in shape[:-1]) > 1
            view = self._builder.output(node.output, dense=stacked)
        else:
            view = self._builder.output(node.output, channels_last(4), spread=True)
        return self._note(self.writes, node, node.output, view)

    @staticmethod
    def _note(notes: list[tuple[Tensor, View]], node: Node, tensor: Tensor, view: View) -> View:
        notes.append((tensor, view))
        image = as_image(node, tensor, view)
        assert image is not None
        return image


def _kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice | None) -> Kernel:
    if choice is None:
        return channelwise.kernel(builder, layer, operands)
    return _KERNELS[str(choice["algorithm"])](builder, layer, operands, choice)


def lower_layer(builder: Builder, node: Node) -> None:
    layer, machine = Layer.of(node, builder.profile, builder.options), Machine(builder.profile)
    tensors = _Tensors(builder)
    operands = tensors.operands(layer, None, None)
    decision: Decision | None = None
    if layer.is_channelwise:
        traffic = machine.activation_traffic(node.input(0).nbytes, node.output.nbytes)
    else:
        ranked = ranked_candidates(layer, machine, builder.options)
        decision, traffic = decide(layer.key, ranked, builder.options)
    kernel = _kernel(builder, layer, operands, decision.chosen if decision else None)
    overwrites = layer.residual is not None and kernel.may_overwrite_residual
    builder.call(
        node,
        kernel.op,
        kernel.format.describe(kernel.description),
        tensors.reads,
        tensors.writes,
        temporaries=kernel.temporaries,
        in_place=(tensors.reads[-1][1], tensors.writes[0][1]) if overwrites else None,
        scratch_bytes=kernel.scratch_bytes,
        flops=layer.flops,
        dram_bytes=traffic,
        strides=() if is_a(node, ops.Dense) else layer.window.strides,
        decisions=(decision,) if decision else (),
    )


@lowers(chains.Chain)
def _lower_chain(builder: Builder, node: Node[chains.Chain]) -> None:
    layers = [Layer.of(stage, builder.profile, builder.options) for stage in node.op.stages]
    machine = Machine(builder.profile)
    ranked = list(chains.candidates(layers, machine, builder.options))
    decision, traffic = decide(f"{layers[0].key} depth first", ranked, builder.options)
    step_rows = min(int(decision.chosen["rows"]), layers[-1].output_shape[2])
    rings = chains.rings(layers, step_rows)

    tensors = _Tensors(builder)
    kernels = []
    for layer, source, target in zip(layers, [None, *rings], [*rings, None], strict=True):
        choice = None
        if not layer.is_channelwise:
            untuned = replace(builder.options, tuning={})
            stage, _ = decide(layer.key, ranked_candidates(layer, machine, untuned), untuned)
            choice = stage.chosen
        kernels.append(_kernel(builder, layer, tensors.operands(layer, source, target), choice))

    offsets = [align(max(kernel.scratch_bytes for kernel in kernels), CACHE_LINE)]
    for ring in rings:
        offsets.append(offsets[-1] + ring.nbytes)
    fields = {
        f"stages[{index}]": (kernel.op, offset)
        for index, (kernel, offset) in enumerate(zip(kernels, offsets, strict=True))
    }
    stages = " > ".join(kernel.description.split(",")[0] for kernel in kernels)
    lowest = max((kernel.format for kernel in kernels), key=list(Format).index)
    builder.call(
        node,
        Op("Chain", "ei/conv/chain.h", {**fields, "count": len(kernels), "step_rows": step_rows}),
        lowest.describe(f"depth first by {step_rows} rows: {stages}"),
        tensors.reads,
        tensors.writes,
        scratch_bytes=offsets[-1],
        flops=sum(layer.flops for layer in layers),
        dram_bytes=traffic,
        strides=max(layer.window.strides for layer in layers),
        decisions=(decision,),
    )
