"""The build options. Each is a key of edgeinfer.toml, a flag and an argument of `build()`."""

import os
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, ValidationInfo, field_validator

from edgeinfer._settings.fields import Section, SettingsPath, absolute, root_of
from edgeinfer.core.decoding import Decoding, TaskName
from edgeinfer.core.errors import UsageError
from edgeinfer.core.preprocessing import Preprocessing

_AXIS = r"[0-9]{1,18}(\.\.[0-9]{1,18})?"


def _parse_shape(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(f"{_AXIS}([xX×,]{_AXIS})*", value.replace(" ", "")):
        raise ValueError(f"{value!r} is not a shape; write sizes as in 1x3x224x224 or 1x1..256")
    return tuple(re.split("[xX×,]", value))


def _parse_axis(value: Any) -> int | str:
    """A size, or a range in one spelling."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not re.fullmatch(_AXIS, text.replace(" ", "")):
        raise ValueError(f"{value!r} is not a size; write a number from 0 up, or a range as 1..256")
    ends = [int(end) for end in text.split("..")]
    if ends[0] > ends[-1]:
        raise ValueError(f"the range {value!r} ends before it starts")
    return ends[0] if ends[0] == ends[-1] else f"{ends[0]}..{ends[1]}"


def _parse_value(value: Any, info: ValidationInfo) -> Any:
    """Numbers, perhaps in nested lists, or the path of a .npy file."""
    if isinstance(value, os.PathLike) or str(value).lower().endswith(".npy"):
        return str(absolute(value, root_of(info)))
    if isinstance(value, str):
        try:
            numbers = [_parse_number(word.strip()) for word in value.strip("[]").split(",")]
        except ValueError:
            raise ValueError(f"{value!r} is neither numbers, as 1,0.5, nor a .npy file") from None
        return numbers if len(numbers) > 1 or "[" in value else numbers[0]
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_parse_value(each, info) for each in value]
    if not isinstance(value, int | float):
        raise ValueError(f"{value!r} is neither numbers nor a .npy file")
    return value


def _parse_number(word: str) -> int | float:
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    return int(word) if re.fullmatch("[+-]?[0-9]+", word) else float(word)


Shape = Annotated[
    tuple[Annotated[int | str, BeforeValidator(_parse_axis)], ...], BeforeValidator(_parse_shape)
]


_BY_NAME = ("shapes", "values", "bounds", "state")
# The options that say how a float model becomes an int8 one.
CALIBRATING = ("calibration", "calibration_method", "bias_correction", "min_output_snr_db")


class BuildOptions(Section):
    shapes: dict[str, Shape] = Field(default_factory=dict)
    values: dict[str, Annotated[Any, BeforeValidator(_parse_value)]] = Field(default_factory=dict)
    bounds: dict[str, Annotated[int, Field(ge=1, lt=1 << 31)]] = Field(default_factory=dict)
    state: dict[str, str] = Field(default_factory=dict)
    cut_at: tuple[str, ...] = ()
    precision: Literal["fp32", "fp16", "fp16-fast", "int8"] = "fp32"
    calibration: SettingsPath | None = None
    calibration_method: Literal["min-max", "percentile", "mse"] = "mse"
    bias_correction: StrictBool = True
    min_output_snr_db: Annotated[float, Field(gt=0, lt=100, strict=True)] | None = None
    keep_float: tuple[str, ...] = ()
    weights: SettingsPath | None = None
    random_weights: StrictBool = False
    seed: Annotated[StrictInt, Field(ge=0)] = 0
    input_layout: Literal["onnx", "nhwc"] = "onnx"
    preprocessing: Preprocessing | None = None
    task: TaskName | None = None
    decoding: Decoding | None = None
    labels: SettingsPath | None = None
    shared: StrictBool = False
    python: StrictBool = False
    debug: StrictBool = False
    accumulate: Literal["plain", "kahan"] = "plain"
    disable: tuple[str, ...] = ()
    tuning: SettingsPath | None = None
    # A path, a name to find on PATH, or "zig".
    compiler: str | None = None
    sysroot: SettingsPath | None = None
    toolchain_file: SettingsPath | None = None

    @field_validator("compiler", mode="before")
    @classmethod
    def _compiler_from_root(cls, value: Any, info: ValidationInfo) -> Any:
        return str(absolute(value, root_of(info))) if "/" in str(value) else value

    @field_validator("disable", "keep_float")
    @classmethod
    def _in_one_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(names)))

    @property
    def pins(self) -> dict[str, tuple[int | tuple[int, int], ...]]:
        """The shapes, with each range as its two ends."""

        def ends(text: str) -> tuple[int, int]:
            least, most = text.split("..")
            return int(least), int(most)

        return {
            name: tuple(ends(size) if isinstance(size, str) else size for size in shape)
            for name, shape in self.shapes.items()
        }

    def fixed_shapes(self, model: str) -> dict[str, tuple[int, ...]]:
        """For a `model` that takes no range."""
        for name, shape in self.shapes.items():
            if any(isinstance(size, str) for size in shape):
                raise UsageError(
                    f"--shape gives {name!r} a range, which needs ONNX. Give {model} one size."
                )
        return {name: tuple(map(int, shape)) for name, shape in self.shapes.items()}

    def overridden_by(self, other: "BuildOptions") -> "BuildOptions":
        """These options with those that `other` states in their place; tables go name by name."""
        names = BuildOptions.model_fields.keys()
        stated = {name: getattr(other, name) for name in names & other.model_fields_set}
        # Either of a pair replaces the other, so that one flag is enough to try something.
        displaced: dict[str, Any] = {}
        if other.weights:
            displaced["random_weights"] = False
        if other.random_weights:
            displaced["weights"] = None
        if other.compiler:
            displaced["toolchain_file"] = None
        if other.toolchain_file:
            displaced |= {"compiler": None, "sysroot": None}
        if stated.get("precision", "int8") != "int8":
            displaced |= {key: BuildOptions.model_fields[key].default for key in CALIBRATING}
        values = {name: getattr(self, name) for name in names}
        values |= displaced | stated
        values |= {name: getattr(self, name) | getattr(other, name) for name in _BY_NAME}
        return BuildOptions.model_construct(**values)
