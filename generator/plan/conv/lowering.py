"""Turns Conv, Dense, MaxPool2d and Chain nodes into calls, at any precision."""

from dataclasses import replace

from edgeinfer.generator import ops
from edgeinfer.generator.graph import BYTES, FLOAT, Node, Tensor
from edgeinfer.generator.options import Choice
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv import (
    chains,
    channelwise,
    direct,
    integer_winograd,
    parameters,
    stem,
    winograd,
)
from edgeinfer.generator.plan.conv.choose import decide, ranked_candidates
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer, as_image
from edgeinfer.generator.plan.conv.machine import Machine
from edgeinfer.generator.plan.conv.operands import Kernel, Operands, ring_bytes
from edgeinfer.generator.plan.registry import lowers
from edgeinfer.generator.plan.sizes import CACHE_LINE, align
from edgeinfer.generator.program import Decision, Image
from edgeinfer.generator.view import Buffer, Space, View, channels_last, dense_strides


class _Tensors:
    """Finds the views of one call's tensors, as images, and remembers them for the call."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.reads: list[tuple[Tensor, View]] = []
        self.writes: list[tuple[Tensor, View]] = []
        self.traces: list[tuple[Tensor, View]] = []

    def operands(self, layer: Layer, source: Image | None, target: Image | None) -> Operands:
        any_strides = not layer.is_channelwise and direct.copies_input(layer)
        return Operands(
            input=source or self._read(layer, layer.node.input(0), any_strides),
            input_zero=None if layer.is_pool else self._scalar(layer.inputs.input_zero),
            input_scale=None if layer.is_pool else self._scalar(layer.inputs.input_scale),
            shortcut=self._read(layer, layer.shortcut) if layer.shortcut else None,
            residual=self._read(layer, layer.residual) if layer.residual else None,
            output=target or self._write(layer),
            traces=tuple(self.trace(layer, follower.input) for follower in layer.op.followers),
        )

    def trace(self, layer: Layer, tensor: Tensor) -> View | None:
        """Parity holds each of the model's 8-bit tensors to one step, stored or not."""
        if not tensor.in_model or tensor.dtype not in BYTES:
            return None
        start = sum(earlier.nbytes for earlier, _ in self.traces)
        buffer = Buffer(f"{tensor.name}:trace", Space.TRACE, tensor.nbytes, offset=start)
        strides = dense_strides(tensor.shape, None if layer.is_dense else channels_last(4))
        self.traces.append((tensor, View(buffer, tensor.dtype, tensor.shape, strides)))
        return self.traces[-1][1]

    def _scalar(self, tensor: Tensor | None) -> View | None:
        if tensor is None:
            return None
        self.reads.append((tensor, self._builder.view(tensor)))
        return self.reads[-1][1]

    def _read(self, layer: Layer, tensor: Tensor, any_strides: bool = False) -> Image:
        builder, node = self._builder, layer.node
        if layer.is_dense:
            view = builder.contiguous(node, tensor, tuple(range(len(tensor.shape))))
            if as_image(node, tensor, view) is None:
                view = builder.dense(node, tensor)
        elif any_strides:
            view = builder.view(tensor)
        else:
            view = builder.contiguous(node, tensor, channels_last(4))
        return self._note(self.reads, node, tensor, view)

    def _write(self, layer: Layer) -> Image:
        result = layer.node.output
        if layer.is_dense:
            # With one long axis of rows, any place that the builder picks is a matrix.
            stacked = sum(length != 1 for length in result.shape[:-1]) > 1
            view = self._builder.output(result, dense=stacked)
        else:
            view = self._builder.output(result, channels_last(4), spread=True)
        return self._note(self.writes, layer.node, result, view)

    @staticmethod
    def _note(notes: list[tuple[Tensor, View]], node: Node, tensor: Tensor, view: View) -> Image:
        notes.append((tensor, view))
        image = as_image(node, tensor, view)
        assert image is not None
        return Image.of(image)


def _kernel(builder: Builder, layer: Layer, operands: Operands, choice: Choice | None) -> Kernel:
    if choice is None:
        return channelwise.kernel(builder, layer, operands)
    transformed = integer_winograd if layer.format is Format.INT8 else winograd
    by_algorithm = {direct.ALGORITHM: direct.kernel, stem.ALGORITHM: stem.kernel}
    plan = by_algorithm.get(str(choice["algorithm"]), transformed.kernel)
    return plan(builder, layer, operands, choice)


def _describe(form: Format, description: str, node: Node) -> str:
    leaves_integers = form is Format.INT8 and node.output.dtype == FLOAT
    return form.value + description + (", float result" if leaves_integers else "")


@lowers(ops.Linear, ops.MaxPool2d)
def _lower_layer(builder: Builder, node: Node) -> None:
    layer, machine = Layer.of(node, builder.profile, builder.options), Machine(builder.profile)
    tensors = _Tensors(builder)
    operands = tensors.operands(layer, None, None)
    decision: Decision | None = None
    if layer.is_channelwise:
        traffic = machine.activation_traffic(node.input(0).nbytes, node.output.nbytes)
    else:
        ranked = ranked_candidates(layer, machine, builder.options)
        options = builder.options
        if layer.op.plain and "winograd" in str(options.tuning.get(layer.key, {}).get("algorithm")):
            # Tuned by a release that allowed it here.
            options = replace(options, tuning={})
        decision, traffic = decide(layer.key, ranked, options)
    kernel = _kernel(builder, layer, operands, decision.chosen if decision else None)
    overwrites = layer.residual is not None and kernel.may_overwrite_residual
    builder.call(
        node,
        kernel.op,
        _describe(kernel.format, kernel.description, node),
        tensors.reads,
        tensors.writes,
        traces=tensors.traces,
        precision=kernel.format.precision,
        temporaries=kernel.temporaries,
        in_place=(tensors.reads[-1][1], tensors.writes[0][1]) if overwrites else None,
        scratch_bytes=kernel.scratch_bytes,
        flops=layer.flops,
        dram_bytes=traffic,
        strides=() if layer.is_dense else layer.window.strides,
        decisions=(decision,) if decision else (),
    )


@lowers(chains.Chain)
def _lower_chain(builder: Builder, node: Node[chains.Chain]) -> None:
    layers, machine = node.op.layers, Machine(builder.profile)
    ranked = list(chains.candidates(layers, machine, builder.options))
    decision, traffic = decide(f"{layers[0].key} depth first", ranked, builder.options)
    step_rows = min(int(decision.chosen["rows"]), layers[-1].output_shape[2])
    rings = chains.rings(layers, step_rows)

    tensors, untuned = _Tensors(builder), replace(builder.options, tuning={})
    kernels, traces = [], []
    for layer, source, target in zip(layers, [None, *rings], [*rings, None], strict=True):
        choice = None
        if not layer.is_channelwise:
            choice = decide(layer.key, ranked_candidates(layer, machine, untuned), untuned)[
                0
            ].chosen
        kernels.append(_kernel(builder, layer, tensors.operands(layer, source, target), choice))
        traces += [tensors.trace(layer, layer.node.output)] if target else []

    links = tuple(kernel.op for kernel in kernels)
    names = " > ".join(kernel.description.split(",")[0] for kernel in kernels)
    lowest = max((kernel.format for kernel in kernels), key=list(Format).index)
    scratch = align(max(kernel.scratch_bytes for kernel in kernels), CACHE_LINE)
    builder.call(
        node,
        parameters.Chain(
            links=links, count=len(links), step_rows=step_rows, traces=tuple(traces) * any(traces)
        ),
        _describe(lowest, f"depth first by {step_rows} rows: {names}", node),
        tensors.reads,
        tensors.writes,
        traces=tensors.traces,
        precision=lowest.precision,
        scratch_bytes=scratch + sum(map(ring_bytes, rings)),
        flops=sum(layer.flops for layer in layers),
        dram_bytes=traffic,
        strides=max(layer.window.strides for layer in layers),
        decisions=(decision,),
    )
