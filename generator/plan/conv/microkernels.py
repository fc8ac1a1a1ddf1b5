"""The one table of microkernels. Generated code asserts that the kernels agree with it."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from edgeinfer.generator.graph import Array
from edgeinfer.generator.plan.sizes import divide_up
from edgeinfer.generator.program import Code
from edgeinfer.profiles import Profile


@dataclass(frozen=True, kw_only=True)
class Microkernel:
    """gemm.h's Microkernel, with its Packing and its TileShape."""

    # Its header is ei/gemm/NAME.h.
    name: str
    weight_type: str
    operand_bytes: int
    lanes: int
    group: int = 1
    depth_unit: int = 1
    tile_rows: int
    tile_vectors: int
    most_rows: int = 0
    # Products for each lane in the time of one float multiply-add.
    rate: int = 1
    # For integers: the instruction, and what is taken from an unsigned byte to make an operand.
    instruction: str = ""
    operand_offset: int = 0
    # Whether it has `sum_row`.
    sums_rows: bool = False

    @property
    def weight_bytes(self) -> int:
        return np.dtype(self.weight_type).itemsize

    @property
    def variable(self) -> str:
        return "k" + self.name.title().replace("_", "")

    def rows_for(self, vectors: int) -> int:
        """The height of a tile this wide."""
        fitting = self.tile_rows * self.tile_vectors // vectors
        return max(self.tile_rows, min(fitting, self.most_rows))

    def vectors_for(self, channels: int) -> int:
        """The width of the tile for a layer of this many output channels.

        Floats take the narrowest that needs no more panels, since a last panel of one vector has
        too few sums to hide their latency. Bytes are packed and stored best from a whole tile.
        """
        vectors = divide_up(channels, self.lanes)
        if self.instruction:
            return min(vectors, self.tile_vectors)
        return divide_up(vectors, divide_up(vectors, self.tile_vectors))

    def pack(self, matrices: Array, vectors: int) -> Array:
        """[matrix][channel][depth] as panels this wide, one matrix after another."""
        count, channels, depth = matrices.shape
        missing = [(0, 0), (0, -channels % self.lanes), (0, -depth % self.depth_unit)]
        padded = np.pad(matrices, missing) if np.any(missing) else matrices
        _, channels, depth = padded.shape
        packed = np.empty((count, channels * depth), self.weight_type)
        for first in range(0, channels, vectors * self.lanes):
            panel = padded[:, first : first + vectors * self.lanes]
            width = panel.shape[1]
            by_group = panel.reshape(count, width, -1, self.group).swapaxes(1, 2)
            packed[:, first * depth : (first + width) * depth] = by_group.reshape(count, -1)
        return packed

    def packing(self, vectors: int) -> str:
        """All that settles the order of `pack`'s result."""
        return (
            f"{self.weight_type} panels of {vectors}x{self.lanes} channels, "
            f"depth in groups of {self.group} and padded to {self.depth_unit}"
        )

    @property
    def assertion(self) -> Code:
        packing = self.weight_bytes, self.lanes, self.group, self.depth_unit
        tile = self.tile_rows, self.tile_vectors, self.most_rows
        conditions = (
            f"{self.variable}.packing == Packing{{{', '.join(map(str, packing))}}}",
            f"{self.variable}.tile == TileShape{{{', '.join(map(str, tile))}}}",
            f"{self.variable}.operand_bytes == {self.operand_bytes}",
        )
        return Code(" && ".join(conditions), f"ei/gemm/{self.name}.h")


@dataclass(frozen=True)
class Microkernels:
    """One target's."""

    fp32: Microkernel
    # Halves in memory and floats in registers: widened as they are read, or a panel at a time.
    fp16_widened: Microkernel
    # None where the registers and spare turns make widening as good as free.
    fp16_staged: Microkernel | None
    # Half arithmetic, where the CPU has it, writing floats or halves.
    fp16: Microkernel | None
    fp16_fast: Microkernel | None
    int8: Microkernel
    int16: Microkernel
    # Bytes by bytes, with the input's scale and zero point found at run time.
    int8_dynamic: Microkernel
    # Floats by bytes, which are widened a panel at a time.
    int8_staged: Microkernel


@dataclass(frozen=True)
class _Row:
    """An instruction set. Tiles are rows by vectors; that for floats is the profile's."""

    instruction: str
    rate: int
    operand_bytes: int
    int8_tile: tuple[int, int]
    int16_tile: tuple[int, int]
    operand_offset: int = 0
    int16_group: int = 2
    int16_depth_unit: int = 2
    most_float_rows: int = 0
    stages_halves: bool = True


# By instruction set, and whether the CPU has the feature in _DOT_PRODUCTS.
_TABLE = {
    ("avx512", True): _Row("VNNI", 4, 1, (6, 4), (6, 4), most_float_rows=8, stages_halves=False),
    ("avx512", False): _Row(
        "PMADDWD", 2, 2, (6, 4), (6, 4), most_float_rows=8, stages_halves=False
    ),
    ("avx2", True): _Row("VNNI", 4, 1, (6, 2), (6, 2), most_float_rows=8),
    ("avx2", False): _Row("PMADDWD", 2, 2, (6, 2), (6, 2), most_float_rows=8),
    ("neon", True): _Row("SDOT", 4, 1, (6, 4), (6, 4), 128, int16_group=1, int16_depth_unit=8),
    ("neon", False): _Row("SMLAL", 2, 1, (4, 2), (6, 4), 128, int16_group=1, int16_depth_unit=8),
    ("portable", False): _Row("portable", 2, 2, (4, 2), (6, 2)),
}
_DOT_PRODUCTS = {"avx512": "avx512_vnni", "avx2": "avx_vnni", "neon": "asimddp"}
_HALF_ARITHMETIC = {"neon": "asimdhp"}


def has_dot_product(profile: Profile) -> bool:
    return _DOT_PRODUCTS.get(profile.isa) in profile.cpu_features


@cache
def microkernels(profile: Profile) -> Microkernels:
    row = _TABLE[profile.isa, has_dot_product(profile)]
    fp32 = Microkernel(
        name="fp32",
        weight_type="float32",
        operand_bytes=4,
        lanes=profile.lanes,
        tile_rows=profile.tile_pixels,
        tile_vectors=profile.tile_vectors,
        most_rows=row.most_float_rows,
    )
    widened = replace(fp32, name="fp16_widened", weight_type="float16")
    fp16 = replace(widened, name="fp16", operand_bytes=2, lanes=2 * profile.lanes)
    int8 = Microkernel(
        name="int8",
        weight_type="int8",
        operand_bytes=row.operand_bytes,
        lanes=profile.lanes,
        group=4 // row.operand_bytes,
        depth_unit=4 // row.operand_bytes,
        tile_rows=row.int8_tile[0],
        tile_vectors=row.int8_tile[1],
        rate=row.rate,
        instruction=row.instruction,
        operand_offset=row.operand_offset,
    )
    int16 = replace(
        int8,
        name="int16",
        weight_type="int16",
        operand_bytes=2,
        group=row.int16_group,
        depth_unit=row.int16_depth_unit,
        tile_rows=row.int16_tile[0],
        tile_vectors=row.int16_tile[1],
        rate=row.int16_group,
    )
    has_halves = _HALF_ARITHMETIC.get(profile.isa) in profile.cpu_features
    return Microkernels(
        fp32=fp32,
        fp16_widened=widened,
        fp16_staged=replace(widened, name="fp16_staged") if row.stages_halves else None,
        fp16=fp16 if has_halves else None,
        fp16_fast=replace(fp16, name="fp16_fast") if has_halves else None,
        int8=int8,
        int16=int16,
        int8_dynamic=replace(int8, name="int8_dynamic", sums_rows=True),
        int8_staged=replace(fp32, name="int8_staged", weight_type="uint8"),
    )
