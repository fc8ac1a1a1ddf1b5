"""What the benchmarks' command lines share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from edgeinfer._console import print_error
from edgeinfer.core.errors import EdgeinferError

_Function = TypeVar("_Function", bound=Callable[..., None])

rounds_option = click.option(
    "--rounds",
    type=click.IntRange(min=2),
    default=15,
    show_default=True,
    help="Turns that each contestant takes.",
)

work_option = click.option(
    "--work",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default="build/benchmarks",
    show_default=True,
    help="Where models, builds and conversions are kept between runs.",
)


def precision_option(default: str) -> Callable[[_Function], _Function]:
    return click.option(
        "--precision",
        "precisions",
        multiple=True,
        type=click.Choice(["fp32", "fp16-fast"]),
        help=f"For float models; repeatable. Default: {default}. int8 goes in a model's name.",
    )


def run(command: click.Command) -> None:
    try:
        command()
    except EdgeinferError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
