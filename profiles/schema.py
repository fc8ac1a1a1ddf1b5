"""What a profile says about a target. docs/targets.md describes each field."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

FORMAT_VERSION = 1

Isa = Literal["avx512", "avx2", "neon", "portable"]

_LANES = {"avx512": 16, "avx2": 8, "neon": 4, "portable": 4}
_REGISTERS = {"avx512": 32, "avx2": 16, "neon": 32, "portable": 16}
_ARCHITECTURE = {"avx512": "x86_64", "avx2": "x86_64", "neon": "aarch64"}


class Profile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")
    description: str = ""
    architecture: Literal["x86_64", "aarch64"]
    isa: Isa
    schedule: Literal["out-of-order", "cortex-a53", "cortex-a55"] = "out-of-order"
    compiler_flags: tuple[str, ...]
    # As /proc/cpuinfo spells them.
    cpu_features: tuple[str, ...]
    # Arm's "CPU part" numbers, by which `native` and preflight recognise a board.
    cpu_parts: tuple[int, ...] = ()
    emulator_cpu: str
    tile_pixels: int = Field(ge=2, le=14)
    tile_vectors: int = Field(ge=1, le=4)
    alignment: Literal[64, 128, 256, 512, 1024, 2048, 4096]
    l1_kib: PositiveInt
    l2_kib: PositiveInt
    l2_shared: bool = False
    l3_kib: int = Field(ge=0)
    cores: PositiveInt
    clock_ghz: PositiveFloat
    flop_per_cycle: PositiveInt
    bandwidth_gb_s: PositiveFloat
    dram_peak_gb_s: PositiveFloat | None = None
    prefetch_bytes: int = Field(ge=0, le=1 << 20)

    @property
    def lanes(self) -> int:
        return _LANES[self.isa]

    @property
    def is_in_order(self) -> bool:
        return self.schedule != "out-of-order"

    @property
    def tile_channels(self) -> int:
        return self.tile_vectors * self.lanes

    @property
    def peak_gflops_per_core(self) -> float:
        return self.clock_ghz * self.flop_per_cycle

    @model_validator(mode="after")
    def _check(self) -> Self:
        if _ARCHITECTURE.get(self.isa, self.architecture) != self.architecture:
            raise ValueError(f"isa {self.isa} does not exist on {self.architecture}")
        if self.is_in_order and self.isa != "neon":
            raise ValueError(f"schedule {self.schedule} is for isa neon, not {self.isa}")
        # NEON holds an input vector for each pixel; the others broadcast one value at a time.
        operands = self.tile_pixels + 2 if self.isa == "neon" else self.tile_vectors + 1
        needed = self.tile_pixels * self.tile_vectors + operands
        if needed > _REGISTERS[self.isa]:
            raise ValueError(
                f"a tile of {self.tile_pixels} pixels by {self.tile_vectors} vectors needs "
                f"{needed} registers, and {self.isa} has {_REGISTERS[self.isa]}"
            )
        return self
