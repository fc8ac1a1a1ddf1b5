"""The flags that stand for build options."""

import tomllib
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _pairs(parameter: click.Parameter, words: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        # The last sign, since a tensor's name may hold one.
        name, sign, value = word.rpartition("=")
        if not sign:
            raise click.BadParameter(f"write {parameter.metavar}, not {word!r}")
        if name in pairs:
            raise click.BadParameter(f"{name!r} is given twice")
        pairs[name] = value
    return pairs


def _by_name(_: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> object:
    return _pairs(parameter, words)


def _table(_: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> object:
    return {key: _value(text) for key, text in _pairs(parameter, words).items()}


def _value(text: str) -> object:
    """As in TOML, but a word needs no quotes and a list no brackets."""
    for spelling in (text, f"[{text}]"):
        try:
            return tomllib.loads(f"value = {spelling}")["value"]
        except tomllib.TOMLDecodeError:
            continue
    return text


def shape_flag(metavar: str, text: str) -> Callable[[_Function], _Function]:
    return click.option(
        "--shape", "shapes", multiple=True, callback=_by_name, metavar=metavar, help=text
    )


_PLAN = (
    shape_flag(
        "NAME=1x3x224x224", "Pin an input's shape. An axis may be a range, as 1..256. Repeatable."
    ),
    click.option(
        "--value",
        "values",
        multiple=True,
        callback=_by_name,
        metavar="NAME=16000",
        help="Pin an input to numbers, with commas between, or to a .npy file. Repeatable.",
    ),
    click.option(
        "--bound",
        "bounds",
        multiple=True,
        callback=_by_name,
        metavar="NODE=N",
        help="The largest size that a node may take from data. Repeatable.",
    ),
    click.option(
        "--state",
        multiple=True,
        callback=_by_name,
        metavar="OUTPUT=INPUT",
        help="Keep an output as the next call's input. * matches any text. Repeatable.",
    ),
    click.option(
        "--cut-at", multiple=True, metavar="TENSOR", help="End the model here. Repeatable."
    ),
    click.option(
        "--precision",
        type=click.Choice(["fp32", "fp16", "fp16-fast", "int8"]),
        help="Default: fp32, or int8 for a model that is quantised already.",
    ),
    click.option(
        "--calibration", metavar="DIR", help="Pictures or arrays to quantise a float model by."
    ),
    click.option(
        "--calibration-method",
        type=click.Choice(["min-max", "percentile", "mse"]),
        help="How a tensor's range is chosen. Default: mse.",
    ),
    click.option(
        "--bias-correction/--no-bias-correction",
        help="Cancel the mean error of rounded weights. Default: on.",
    ),
    click.option(
        "--min-output-snr",
        "min_output_snr_db",
        type=float,
        metavar="DB",
        help="Keep layers in float until int8's outputs have this signal-to-noise ratio.",
    ),
    click.option(
        "--keep-float",
        multiple=True,
        metavar="NODE",
        help="Compute this node in fp32 whatever the precision; * matches. Repeatable.",
    ),
    click.option(
        "--weights", metavar="FILE", help="A built-in model's state dict: .safetensors or .npz."
    ),
    click.option(
        "--random-weights/--no-random-weights", help="Give a built-in model random weights."
    ),
    click.option("--seed", type=int, metavar="N", help="The seed of those weights. Default: 0."),
    click.option(
        "--input-layout",
        type=click.Choice(["onnx", "nhwc"]),
        help="nhwc: take picture inputs channels last.",
    ),
    click.option(
        "--accumulate",
        type=click.Choice(["plain", "kahan"]),
        help="kahan: slow, compensated sums, to tell rounding from a bug.",
    ),
    click.option(
        "--disable",
        multiple=True,
        metavar="OPTIMISATION",
        help="Switch one off; `edgeinfer inspect --optimisations` lists them. Repeatable.",
    ),
    click.option("--tuning", metavar="FILE", help="A file written by `edgeinfer tune`."),
)

_BUNDLE = (
    click.option(
        "--preprocessing",
        multiple=True,
        callback=_table,
        metavar="KEY=VALUE",
        help="How pictures become the input, as in mean=0.5,0.5,0.5. Repeatable.",
    ),
    click.option(
        "--task",
        type=click.Choice(["classify", "detect", "segment", "pose"]),
        help="What the outputs mean. Default: from the model's metadata.",
    ),
    click.option(
        "--decoding",
        multiple=True,
        callback=_table,
        metavar="KEY=VALUE",
        help="Where the outputs hold the answers, as in layout=yolox. Repeatable.",
    ),
    click.option("--labels", metavar="FILE", help="Class names, one a line."),
    click.option("--shared/--no-shared", help="Make a shared library."),
    click.option("--python/--no-python", help="Add a package that runs the model from Python."),
    click.option("--debug/--no-debug", help="Symbols, assertions, and arena and NaN checks."),
    click.option(
        "--compiler", metavar="PROGRAM", help="A GCC or Clang C++ compiler, or the word zig."
    ),
    click.option("--sysroot", metavar="DIR", help="The target's headers and libraries."),
    click.option(
        "--toolchain-file", metavar="FILE", help="A CMake toolchain file (Yocto, Buildroot)."
    ),
)


def plan_flags(function: _Function) -> _Function:
    """Those that change the layer table."""
    for flag in reversed(_PLAN):
        function = flag(function)
    return function


def build_flags(function: _Function) -> _Function:
    for flag in reversed(_PLAN + _BUNDLE):
        function = flag(function)
    return function


def typed_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Only what the user typed overrides the settings."""
    source_of = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in flags.items()
        if source_of(name) is ParameterSource.COMMANDLINE
    }
