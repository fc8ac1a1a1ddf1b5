"""edgeinfer inspect"""

from pathlib import Path
from typing import Any

import click

from edgeinfer._commands._option_flags import plan_flags, typed_flags
from edgeinfer._console import TerminalProgress, print_text


def _list_optimisations(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from edgeinfer.generator.pipeline import optimisations

        print_text("\n".join(optimisations()))
        context.exit()


@click.command()
@click.argument("model")
@click.option(
    "--target", default="native", metavar="TARGET", help="Plan for this target. Default: native."
)
@plan_flags
@click.option(
    "--dump-graphs",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the graph as text there, after the import and after each pass.",
)
@click.option(
    "--optimisations",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_list_optimisations,
    help="List the names that --disable takes, and exit.",
)
def command(model: str, target: str, dump_graphs: Path | None, **flags: Any) -> None:
    """Show a model's layers and the plan for each, without compiling.

    MODEL is a name from edgeinfer.toml, an .onnx or .tflite file, or a built-in name.
    """
    from edgeinfer._bundle.request import make_request
    from edgeinfer._bundle.source import load_source, plan_model
    from edgeinfer._settings import find_settings
    from edgeinfer.generator.emit import layer_table
    from edgeinfer.generator.graph_text import dump_into

    progress = TerminalProgress()
    request = make_request(model, target, find_settings(), typed_flags(flags))
    loaded = load_source(request, progress)
    observe = dump_into(dump_graphs) if dump_graphs else None
    program = plan_model(loaded.model, request, progress, observe)
    weights = ", with random weights" if loaded.random_weights else ""
    print_text(f"{request.name} for {request.profile.name}{weights}\n")
    print_text(layer_table(program).rstrip("\n"))
