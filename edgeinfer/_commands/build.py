"""edgeinfer build"""

from pathlib import Path
from typing import Any

import click

from edgeinfer._commands._option_flags import build_flags, typed_flags
from edgeinfer._console import TerminalProgress, print_path
from edgeinfer.core.errors import UsageError


@click.command()
@click.argument("model", required=False)
@click.option(
    "--target",
    required=True,
    metavar="TARGET",
    help="A name from `edgeinfer targets`, native, or a profile file.",
)
@click.option(
    "--bundle",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where to build. Default: build/MODEL/TARGET.",
)
@build_flags
@click.option(
    "--force",
    is_flag=True,
    help="Build anew, over hand edits, or into a folder that is not a bundle.",
)
def command(model: str | None, target: str, bundle: Path | None, force: bool, **flags: Any) -> None:
    """Compile a model for one target, and print its bundle's path.

    MODEL is a name from edgeinfer.toml, an .onnx or .tflite file, or a built-in name such as
    resnet50. Left out, it means every model in edgeinfer.toml.
    """
    from edgeinfer._bundle.build import build_bundle
    from edgeinfer._settings import find_settings

    settings = find_settings()
    names = settings.model_names(model)
    if bundle is not None and len(names) > 1:
        raise UsageError(f"--bundle holds one model. Name one of: {', '.join(names)}.")
    progress = TerminalProgress()
    for name in names:
        built = build_bundle(
            name,
            target,
            settings,
            bundle=bundle,
            overrides=typed_flags(flags),
            force=force,
            progress=progress,
        )
        here = Path.cwd()
        print_path(built.relative_to(here) if built.is_relative_to(here) else built)
