"""edgeinfer init"""

from importlib import resources
from pathlib import Path

import click

from edgeinfer._console import print_text
from edgeinfer.core.errors import UsageError


@click.command()
def command() -> None:
    """Write a commented edgeinfer.toml in the working directory."""
    from edgeinfer._settings import FILE_NAME

    template = (resources.files("edgeinfer._settings") / "template.toml").read_bytes()
    try:
        with Path(FILE_NAME).open("xb") as file:
            file.write(template)
    except FileExistsError as error:
        raise UsageError(
            f"{FILE_NAME} already exists here. Edit it, or move it away to start again."
        ) from error
    print_text(
        f"Wrote {FILE_NAME}. Put your board's address in it, then:\n"
        "  edgeinfer doctor pi-cm4\n"
        "  edgeinfer deploy pi-cm4"
    )
