"""How far a device may be from the reference."""

from pydantic import BaseModel

TOLERANCE = 1e-4
ABSOLUTE_TOLERANCE = 1e-6
# The precisions whose rule is about each layer, given the device's own inputs to it.
BY_LAYER = ("fp16-fast", "int8")


class Limits(BaseModel):
    """One for each precision, so that a model may have another precision on each target."""

    # fp32, and the float layers of an int8 model: a share of the reference's largest magnitude.
    tolerance: float = TOLERANCE
    # fp16 and fp16-fast.
    min_snr_db: float = 40
    # The 8-bit tensors of an int8 model.
    max_steps: int = 1

    @property
    def noise_share(self) -> float:
        """`min_snr_db`, as the most that the noise may be of the signal's amplitude."""
        return float(10 ** (-self.min_snr_db / 20))
