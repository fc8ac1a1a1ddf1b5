"""A GEMM's weights, stored as its microkernel reads them: the planner's side of gemm.h."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from edgeinfer.core.errors import ModelError
from edgeinfer.generator.graph import Array
from edgeinfer.generator.plan.builder import Builder
from edgeinfer.generator.plan.conv.formats import Format
from edgeinfer.generator.plan.conv.layer import Layer
from edgeinfer.generator.plan.conv.microkernels import Microkernel, microkernels
from edgeinfer.generator.plan.conv.parameters import PackedWeights
from edgeinfer.generator.plan.conv.requantisation import Filters
from edgeinfer.generator.plan.sizes import CACHE_LINE, FLOAT_BYTES, align
from edgeinfer.generator.program import Code
from edgeinfer.generator.view import View

_LARGEST_HALF = float(np.finfo(np.float16).max)
_LEAST_HALF = float(np.finfo(np.float16).smallest_normal)
# A channel's largest weight is scaled up to at least half of 2 to this power. Then underflow costs
# its others less than rounding costs that one, and sums still have room to grow.
_LEAST_EXPONENT = -5
# Scales are normal floats, since others count as zero during an inference.
_LEAST_SCALE_EXPONENT = int(np.finfo(np.float32).minexp)
# In multiply-adds: making a vector of floats from halves, or the reverse.
_CONVERSION_COST = 3
_POINTER_BYTES = 8
_SUM_BYTES = 4


@dataclass(frozen=True)
class GemmPlan:
    """How one layer uses its microkernel."""

    layer: Layer
    # The rows of one GEMM, and its depth.
    block: int
    depth: int
    vectors: int
    packs_inputs: bool

    @property
    def microkernel(self) -> Microkernel:
        """From one whole tile up, a panel of halves is widened once for the block."""
        layer = self.layer
        staged = microkernels(layer.profile).fp16_staged
        whole_tile = min(self.block, layer.pixels) >= layer.microkernel.tile_rows
        is_staged = layer.format is Format.HALF_WEIGHTS and whole_tile
        return staged if staged and is_staged else layer.microkernel

    @property
    def stages_weights(self) -> bool:
        is_other = self.microkernel is not self.layer.microkernel
        return is_other or self.layer.format is Format.BYTE_WEIGHTS

    @property
    def tile(self) -> str:
        microkernel = self.microkernel
        shape = f"{microkernel.rows_for(self.vectors)}x{self.vectors * microkernel.lanes}"
        return f"{microkernel.instruction} {shape}".lstrip()

    @property
    def staging_bytes(self) -> int:
        microkernel = self.microkernel
        if self.stages_weights:
            return self.depth * self.vectors * microkernel.lanes * FLOAT_BYTES
        row_sums = align(self.block * _SUM_BYTES, CACHE_LINE) * microkernel.sums_rows
        if not self.packs_inputs:
            return row_sums
        pitch = align(self.depth, microkernel.depth_unit) * microkernel.operand_bytes
        pitch += 0 if pitch % (4 * CACHE_LINE) else CACHE_LINE
        return row_sums + pointer_table_bytes(self.block) + self.block * pitch

    def conversion_cost(self) -> float:
        """What conversions add to the multiply-adds, as a factor."""
        layer = self.layer
        if layer.format is Format.HALF:
            flush_interval = min(self.depth, 32) if self.depth <= 128 else 64
            outputs = layer.output_channels // layer.groups
            return 1 + 2 * _CONVERSION_COST * (1 / flush_interval + 1 / outputs)
        return 1 + _CONVERSION_COST / self.block if self.stages_weights else 1

    def store(
        self, builder: Builder, matrices: Callable[[], Array], order: str
    ) -> tuple[PackedWeights, View | None]:
        """The panels, and the scales that halves have.

        `matrices` gives [position and group][output][depth], and `order` says how it was made.
        """
        layer, microkernel, groups = self.layer, self.microkernel, self.layer.groups
        packing = f"{order}, {groups} of {layer.model_groups} groups, "
        packing += microkernel.packing(self.vectors)
        packing += ", unscaled" if layer.format is Format.HALF_TENSORS else ""

        def stored(role: str, value: Callable[[], Array]) -> View:
            described = f"{role}: {packing}"
            name = f"{layer.name}:{role}"
            return builder.weight(name, value, sources=sources_of(layer), packing=described)

        if layer.format not in (Format.HALF_WEIGHTS, Format.HALF):
            values = stored(
                "weights", lambda: microkernel.pack(as_stored(layer, matrices()), self.vectors)
            )
            return self.parameters(builder, values), None
        halves = cache(lambda: _to_halves(layer, matrices()))
        scales = stored("scales", lambda: by_group(halves()[1], groups, microkernel.lanes))
        values = stored(
            "weights", lambda: microkernel.pack(halves()[0], self.vectors).view(np.uint16)
        )
        return self.parameters(builder, values), scales

    def parameters(self, builder: Builder, values: View) -> PackedWeights:
        assertion = self.microkernel.assertion
        builder.require(assertion)
        return PackedWeights(
            microkernel=Code(f"&{self.microkernel.variable}", assertion.header),
            panel_vectors=self.vectors,
            values=values,
            packs_inputs=self.packs_inputs,
            is_signed=self.layer.format is Format.BYTE_WEIGHTS
            and _bytes_of(self.layer).dtype.kind == "i",
        )


def pointer_table_bytes(pointers: int) -> int:
    return align(pointers * _POINTER_BYTES, CACHE_LINE)


def sources_of(layer: Layer) -> list[Array]:
    """The constants that the layer's packed weights are made from."""
    weights, shortcut = layer.inputs.weights, layer.inputs.shortcut_weights
    if layer.format in (Format.INT8, Format.BYTE_WEIGHTS) and weights.quantised:
        # Zero points fill the gaps between joined groups.
        is_joined = layer.groups != layer.model_groups
        return [weights.quantised.values, *[weights.quantised.zero_point] * is_joined]
    return [tensor.data for tensor in (weights, shortcut) if tensor]


def _bytes_of(layer: Layer) -> Array:
    weights = layer.inputs.weights.quantised
    assert weights is not None
    return weights.values


def by_group(values: Array, groups: int, lanes: int) -> Array:
    """A value for each channel, with each group padded to whole vectors."""
    grouped = values.reshape(groups, -1)
    return np.pad(grouped, [(0, 0), (0, -grouped.shape[1] % lanes)])


def filters_of(layer: Layer) -> Array:
    """[group][output][ky][kx][input]. Between joined groups, weights have the real value zero."""
    values, zeros = layer.inputs.weights.data, np.zeros(layer.output_channels, np.float32)
    if layer.format is Format.INT8:
        filters = Filters.of(layer.node)
        values, zeros = filters.values, filters.zero_points.astype(np.int8)
    elif layer.format is Format.BYTE_WEIGHTS:
        # With the model's own bits, so that a Gather can share them.
        values = _bytes_of(layer).view(np.uint8)
    groups, kernel = layer.groups, layer.window.kernel
    joined, outputs = layer.model_groups // groups, layer.output_channels // layer.model_groups
    source = np.moveaxis(values.reshape(groups, joined, outputs, -1, *kernel), 3, -1)
    if joined > 1:
        own = np.eye(joined, dtype=bool).reshape(joined, 1, 1, 1, joined, 1)
        between = zeros.reshape(groups, joined, outputs, 1, 1, 1, 1)
        source = np.where(own, source[..., None, :], between)
    return source.reshape(groups, joined * outputs, *kernel, -1)


def as_stored(layer: Layer, values: Array) -> Array:
    """Weights or a bias. Between tensors of halves they are halves too, with no scale."""
    if layer.format is not Format.HALF_TENSORS:
        return values
    _require_half_range(layer, values)
    return values.astype(np.float16)


def _require_half_range(layer: Layer, *derived: Array) -> None:
    # Winograd's matrices may be smaller than the weights, or larger.
    sizes = [float(np.abs(values).max(initial=0)) for values in (*sources_of(layer), *derived)]
    if max(sizes) > _LARGEST_HALF:
        problem = f"a weight of size {max(sizes):g}"
        limit = f"fp16 ends at {_LARGEST_HALF:g}"
    elif layer.format is Format.HALF_TENSORS and 0 < sizes[0] < _LEAST_HALF:
        problem = f"weights of size {sizes[0]:g} and less"
        limit = f"fp16-fast loses digits below {_LEAST_HALF:g}"
    else:
        return
    raise ModelError(
        f"Node {layer.name!r} needs {problem}, with any normalisation folded in, and {limit}. "
        f"Keep the node in fp32 with --keep-float {shlex.quote(layer.name)}"
    )


def _to_halves(layer: Layer, matrices: Array) -> tuple[Array, Array]:
    """The halves, and for each [group][output] the power of two that restores them."""
    _require_half_range(layer, matrices)
    grouped = matrices.reshape(-1, layer.groups, *matrices.shape[1:])
    _, exponents = np.frexp(np.abs(grouped).max(axis=(0, 3), initial=0))
    shifts = np.clip(exponents - _LEAST_EXPONENT, _LEAST_SCALE_EXPONENT, 0)
    scales = np.ldexp(np.float32(1), shifts)
    return (grouped / scales[:, :, None]).astype(np.float16).reshape(matrices.shape), scales
