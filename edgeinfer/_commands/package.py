"""edgeinfer package"""

import importlib
from pathlib import Path

import click

from edgeinfer._commands._measuring import bundles_argument
from edgeinfer._console import TerminalProgress, print_path

# Each is `write_package` in _package/NAME.
FORMATS = ("wheel", "deb")


@click.command("package")
@bundles_argument
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMATS),
    required=True,
    help="A wheel is for pip, and a deb for dpkg and apt.",
)
@click.option(
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="Where the file goes.  [default: the working directory]",
)
@click.option("--name", metavar="NAME", help="The package's name.  [default: from the models']")
@click.option("--version", metavar="VERSION", help="[default: from the time of the latest build]")
def command(
    bundles: tuple[Path, ...], kind: str, output: Path, name: str | None, version: str | None
) -> None:
    """Verify bundles, put them in one package, and print its path.

    The bundles may be of several models, and for several targets. A wheel needs bundles that were
    built with --python. Installing a deb runs each model, and fails unless it gives the outputs
    that were verified here.
    """
    from edgeinfer._package.request import PackageRequest, read_bundles
    from edgeinfer._settings import find_settings
    from edgeinfer.core.files import require_writable

    require_writable(output, "the package", "--output")
    request = PackageRequest(read_bundles(bundles), output, name, version, find_settings())
    writer = importlib.import_module(f"edgeinfer._package.{kind}")
    print_path(writer.write_package(request, TerminalProgress()))
