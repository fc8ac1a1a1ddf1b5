"""How a picture becomes a model's input: the `preprocessing` table of edgeinfer.toml."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator, model_validator

from edgeinfer.core.errors import UsageError

if TYPE_CHECKING:
    from edgeinfer.core.manifest import TensorInfo

# The same as kMaxFrameSide in kernels/ei/vision/frame.h.
MAX_PICTURE_SIDE = 32768

Filter = Literal["nearest", "bilinear", "bicubic", "lanczos", "plain-bilinear"]


@dataclass(frozen=True)
class PictureShape:
    """A model's input, seen as pictures."""

    batch: int
    channels: int
    height: int
    width: int
    channels_last: bool
    # A side with a range is a multiple of `step` from its least up to the above. 0: it is fixed.
    least_height: int = 0
    least_width: int = 0
    step: int = 1

    @property
    def axes(self) -> tuple[int, int, int, int]:
        if self.channels_last:
            return self.batch, self.height, self.width, self.channels
        return self.batch, self.channels, self.height, self.width

    def for_frame(self, width: int, height: int) -> "PictureShape":
        """The least input that holds the frame, once that is as large as the range allows."""
        ratio = min(self.width / width, self.height / height)

        def side(frame: int, least: int, most: int) -> int:
            covering = -(-round(frame * ratio) // self.step) * self.step
            return max(covering, least) if least else most

        return replace(
            self,
            height=side(height, self.least_height, self.height),
            width=side(width, self.least_width, self.width),
            least_height=0,
            least_width=0,
        )


class Preprocessing(BaseModel):
    """Resize to the input's size, then `(level * scale - mean) / deviation` for each channel."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    resize: Literal["stretch", "crop", "letterbox", "corner-letterbox"] = "stretch"
    filter: Filter = "bilinear"
    # For "crop": what the shorter side is resized to first. Default: the input's shorter side.
    shorter_side: int | None = Field(default=None, ge=1, le=MAX_PICTURE_SIDE)
    # For a side with a range: what it is a multiple of. Default: the least that suits the model.
    multiple: int | None = Field(default=None, ge=1, le=MAX_PICTURE_SIDE)
    # For either letterbox: the grey level of the bars.
    fill: int = Field(default=114, ge=0, le=255)
    colour: Literal["rgb", "bgr", "grey"] = "rgb"
    scale: FiniteFloat = 1 / 255
    # One value, or one for each channel in the model's order.
    mean: tuple[FiniteFloat, ...] = (0.0,)
    deviation: tuple[Annotated[FiniteFloat, Field(gt=0)], ...] = (1.0,)

    @field_validator("mean", "deviation", mode="before")
    @classmethod
    def _number_as_list(cls, value: object) -> object:
        return (value,) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, values in (("mean", self.mean), ("deviation", self.deviation)):
            if len(values) not in (1, self.channels):
                raise ValueError(
                    f'{key} has {len(values)} values, and colour = "{self.colour}" takes '
                    + ("1" if self.channels == 1 else "1 or 3")
                )
        if self.shorter_side is not None and self.resize != "crop":
            raise ValueError('shorter_side applies only to resize = "crop"')
        gains, offsets = self.gains_and_offsets()
        if 255 * max(map(abs, gains)) + max(map(abs, offsets)) > 1e38:
            raise ValueError("scale, mean and deviation give values too large for float32")
        return self

    @property
    def channels(self) -> int:
        return 1 if self.colour == "grey" else 3

    def means_and_deviations(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """One of each for every channel."""
        return (
            self.mean * (self.channels // len(self.mean)),
            self.deviation * (self.channels // len(self.deviation)),
        )

    def gains_and_offsets(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """For each channel, the input's value is `level * gain + offset`."""
        means, deviations = self.means_and_deviations()
        return (
            tuple(self.scale / deviation for deviation in deviations),
            tuple(-mean / deviation for mean, deviation in zip(means, deviations, strict=True)),
        )

    def picture_shape(self, info: "TensorInfo") -> PictureShape:
        """Find the picture's axes in a model's input, or say why it cannot take pictures."""
        described = f"Input {info.name!r} is {info.dtype} {'x'.join(map(str, info.shape))}"
        if info.dtype not in ("float32", "float16", "uint8", "int8") or len(info.shape) != 4:
            raise UsageError(
                f"{described}, and preprocessing makes float32, float16, uint8 or int8 pictures, "
                "NxCxHxW or NxHxWxC. Build with no preprocessing and pass arrays."
            )
        batch, first, second, third = info.shape
        if first == self.channels:
            shape = PictureShape(batch, first, second, third, channels_last=False)
        elif third == self.channels:
            shape = PictureShape(batch, third, first, second, channels_last=True)
        else:
            raise UsageError(
                f'{described}, and colour = "{self.colour}" makes {self.channels} channel(s). '
                'Set colour to "rgb" or "bgr" for three channels, or to "grey" for one.'
            )
        if max(shape.height, shape.width) > MAX_PICTURE_SIDE:
            raise UsageError(f"{described}; a picture's side is at most {MAX_PICTURE_SIDE}.")
        if info.least_shape:
            return self._within_ranges(shape, info.least_shape, info.name)
        least = min(shape.height, shape.width)
        if self.shorter_side is not None and self.shorter_side < least:
            raise UsageError(
                f"{described}, which cannot be cropped from a picture with shorter_side = "
                f"{self.shorter_side}. Raise it to at least {least}."
            )
        return shape

    def _within_ranges(self, most: PictureShape, least: tuple[int, ...], name: str) -> PictureShape:
        step = self.multiple or 1

        def ends(low: int, high: int) -> tuple[int, int]:
            if low == high:
                return 0, high
            first, last = -(-max(low, 1) // step) * step, high // step * step
            if first > last:
                raise UsageError(f"Input {name!r} has no multiple of {step} in {low}..{high}.")
            return first, last

        if self.shorter_side is not None:
            raise UsageError(
                f"shorter_side is for an input of one shape, and {name!r} has a range."
            )
        low_height, low_width = least[1:3] if most.channels_last else least[2:]
        least_height, height = ends(low_height, most.height)
        least_width, width = ends(low_width, most.width)
        sides = {"least_height": least_height, "least_width": least_width, "step": step}
        return PictureShape(
            max(least[0], 1), most.channels, height, width, most.channels_last, **sides
        )
