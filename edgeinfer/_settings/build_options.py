"""The build options. Each is a key of edgeinfer.toml, a flag and an argument of `build()`."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StrictBool, StrictInt, ValidationInfo, field_validator

from edgeinfer._settings.fields import Section, SettingsPath, absolute, root_of
from edgeinfer.core.preprocessing import Preprocessing


def _parse_shape(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"[0-9]{1,18}([xX×,][0-9]{1,18})*", value.replace(" ", "")):
        raise ValueError(f"{value!r} is not a shape; write sizes as in 1x3x224x224")
    return tuple(int(size) for size in re.split("[xX×,]", value))


Shape = Annotated[tuple[Annotated[int, Field(gt=0)], ...], BeforeValidator(_parse_shape)]


class BuildOptions(Section):
    shapes: dict[str, Shape] = Field(default_factory=dict)
    cut_at: tuple[str, ...] = ()
    precision: Literal["fp32", "fp16", "fp16-fast", "int8"] = "fp32"
    calibration: SettingsPath | None = None
    keep_float: tuple[str, ...] = ()
    weights: SettingsPath | None = None
    random_weights: StrictBool = False
    seed: Annotated[StrictInt, Field(ge=0)] = 0
    input_layout: Literal["onnx", "nhwc"] = "onnx"
    preprocessing: Preprocessing | None = None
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

    def overridden_by(self, other: "BuildOptions") -> "BuildOptions":
        """These options with those that `other` states in their place; shapes go input by input."""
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
            displaced["calibration"] = None
        values = {name: getattr(self, name) for name in names}
        values |= displaced | stated | {"shapes": self.shapes | other.shapes}
        return BuildOptions.model_construct(**values)
