"""What the benchmarks' command lines share."""

import sys
from pathlib import Path

import click

from edgeinfer._console import print_error
from edgeinfer.core.errors import EdgeinferError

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


def run(command: click.Command) -> None:
    try:
        command()
    except EdgeinferError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
