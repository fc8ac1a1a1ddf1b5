"""How a target multiplies bytes. The generated code asserts that the kernels agree."""

from __future__ import annotations

from dataclasses import dataclass

from edgeinfer.generator.program import Code
from edgeinfer.profiles import Profile

_DOT_PRODUCT_FEATURES = {"avx512": "avx512_vnni", "neon": "asimddp"}


@dataclass(frozen=True)
class Multiplier:
    """From `lanes` on, these are the constants that integer/portable.h describes."""

    name: str
    # Products for each lane in the time of one float multiply-add.
    rate: int
    lanes: int
    # Operands in a 32-bit lane: four bytes, or two widened to 16 bits.
    group: int
    operand_offset: int
    depth_unit: int
    tile_pixels: int
    tile_vectors: int

    @staticmethod
    def has_dot_product(profile: Profile) -> bool:
        return _DOT_PRODUCT_FEATURES.get(profile.isa) in profile.cpu_features

    @staticmethod
    def of(profile: Profile) -> Multiplier:
        by_target = {
            ("avx512", True): Multiplier("VNNI", 4, 16, 4, 0, 4, 6, 4),
            ("avx512", False): Multiplier("PMADDWD", 2, 16, 2, 0, 2, 6, 4),
            ("avx2", False): Multiplier("PMADDWD", 2, 8, 2, 0, 2, 6, 2),
            ("neon", True): Multiplier("SDOT", 4, 4, 4, 128, 16, 6, 4),
            ("neon", False): Multiplier("SMLAL", 2, 4, 4, 128, 8, 4, 2),
            ("portable", False): Multiplier("portable", 2, 4, 2, 0, 2, 4, 2),
        }
        return by_target[profile.isa, Multiplier.has_dot_product(profile)]

    @property
    def operand_bytes(self) -> int:
        return 4 // self.group

    @property
    def tile_channels(self) -> int:
        return self.tile_vectors * self.lanes

    # The constants of wide_product.h.
    @property
    def wide_group(self) -> int:
        return 1 if self.name in ("SDOT", "SMLAL") else 2

    @property
    def wide_depth_unit(self) -> int:
        return 8 if self.wide_group == 1 else 2

    @property
    def wide_tile_channels(self) -> int:
        return 4 * self.lanes if self.wide_group == 1 else self.tile_channels

    @property
    def assertion(self) -> tuple[str, Code]:
        constants = {
            "kGroup": self.group,
            "kOperandOffset": self.operand_offset,
            "kDepthUnit": self.depth_unit,
            "kIntegerTilePixels": self.tile_pixels,
            "kIntegerTileChannels": self.tile_channels,
            "kWideGroup": self.wide_group,
            "kWideDepthUnit": self.wide_depth_unit,
            "kWideTileChannels": self.wide_tile_channels,
        }
        condition = " && ".join(f"{name} == {value}" for name, value in constants.items())
        return "ei/integer/simd.h", Code(condition)
