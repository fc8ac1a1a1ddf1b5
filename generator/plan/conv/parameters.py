"""The parameter structs of the kernels in ei/gemm, ei/conv and ei/integer."""

from dataclasses import dataclass, field

from edgeinfer.generator.graph import BYTES
from edgeinfer.generator.ops import Activation, Window
from edgeinfer.generator.program import Code, Image, Parameters
from edgeinfer.generator.view import View

POINT = Window(kernel=(1, 1), strides=(1, 1), dilations=(1, 1), pads=(0, 0))


@dataclass(frozen=True, kw_only=True)
class Encoding(Parameters):
    header = "ei/encoding.h"

    is_signed: bool = False
    levels: View


@dataclass(frozen=True, kw_only=True)
class Addition(Parameters):
    header = "ei/encoding.h"

    left: Encoding
    right: Encoding
    output: Encoding
    ratios: View


@dataclass(frozen=True, kw_only=True)
class Epilogue(Parameters):
    header = "ei/gemm/epilogue.h"

    bias: View | None = None
    scales: View | None = None
    offsets: View | None = None
    weight_zeros: View | None = None
    weight_traits: View | None = None
    bounded: View | None = None
    input_zero: View | None = None
    input_scale: View | None = None
    activation: Activation | None = None
    residual: Image | None = None
    residual_last: bool = False
    encoding: Encoding | None = None
    output_scale: View | None = None
    table: View | None = None
    addition: Addition | None = None
    before_table: View | None = None
    before_addition: View | None = None
    traced_channels: int = 0


@dataclass(frozen=True, kw_only=True)
class PackedWeights(Parameters):
    header = "ei/gemm/gemm.h"

    microkernel: Code
    panel_vectors: int
    values: View
    packs_inputs: bool = False
    is_signed: bool = False


@dataclass(frozen=True, kw_only=True)
class Sliding(Parameters):
    """What every kernel with a sliding window has."""

    uses_scratch = True
    # To a link of a chain.
    converts = True

    input: Image
    output: Image
    window: Window = POINT


@dataclass(frozen=True, kw_only=True)
class _OfElement(Sliding):
    """A template on the type of its images' elements."""

    @property
    def struct(self) -> str:
        dtype = self.output.dtype
        element = "Byte" if dtype in BYTES else "float" if dtype.itemsize == 4 else "Half"
        return f"{type(self).__name__}<{element}>"


@dataclass(frozen=True, kw_only=True)
class DirectConv(Sliding):
    header = "ei/conv/direct.h"

    input_is_signed: bool = False
    groups: int = 1
    copies_input: bool = False
    input_channel_pitch: int = 1
    shortcut: Image | None = None
    shortcut_stride: int = 1
    weights: PackedWeights
    padding: View | None = None
    makes_padding: bool = False
    epilogue: Epilogue
    block_pixels: int
    split_channels: bool = False
    few_pixels: int = 0
    prefetch_bytes: int = 0
    prefetches_pixels: bool = False


@dataclass(frozen=True, kw_only=True)
class WinogradConv(_OfElement):
    header = "ei/conv/winograd.h"

    groups: int = 1
    tile_height: int
    tile_width: int
    weights: PackedWeights
    padding: View
    epilogue: Epilogue
    block_tiles: int
    tile_pitch: int
    plane_pitch: int
    shares_planes: bool = False
    shared_planes: View | None = None
    prefetch_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class StemConv(Sliding):
    header = "ei/conv/stem.h"

    input_channel_pitch: int = 1
    weights: PackedWeights
    epilogue: Epilogue
    block_pixels: int


@dataclass(frozen=True, kw_only=True)
class DepthwiseConv(_OfElement):
    header = "ei/conv/depthwise.h"

    weights: View
    padding: View
    epilogue: Epilogue = field(default_factory=Epilogue)


@dataclass(frozen=True, kw_only=True)
class MaxPool2d(_OfElement):
    header = "ei/conv/max_pool.h"

    is_signed: bool = False


@dataclass(frozen=True, kw_only=True)
class IntegerDepthwise(Sliding):
    header = "ei/integer/depthwise.h"

    input_encoding: Encoding
    weights: View
    epilogue: Epilogue
    block_columns: int


@dataclass(frozen=True, kw_only=True)
class IntegerWinograd(Parameters):
    header = "ei/integer/winograd.h"
    uses_scratch = True

    direct: DirectConv
    is_transformed: View
    block_tiles: int
    tile_pitch: int
    position_pitch: int


@dataclass(frozen=True, kw_only=True)
class Chain(Parameters):
    header = "ei/conv/chain.h"
    uses_scratch = True

    links: tuple[Parameters, ...]
    count: int
    step_rows: int
    traces: tuple[View | None, ...] = ()
