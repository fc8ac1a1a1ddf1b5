"""edgeinfer rollback"""

import click

from edgeinfer._commands._common_flags import (
    devices_argument,
    json_option,
    model_option,
    new_structure_option,
)
from edgeinfer._console import TerminalProgress, print_error, print_json, print_table


@click.command("rollback")
@devices_argument
@model_option
@click.option(
    "--to", metavar="RELEASE", help="A release from `status`, or either half of its name."
)
@new_structure_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    devices: tuple[str, ...],
    model: str | None,
    to: str | None,
    allow_new_structure: bool,
    as_json: bool,
) -> None:
    """Put the previous release, or a named one, back in service.

    Every device is checked before any is changed. The release is then started, and its health
    checked, with its own commands. Naming the release in service revives it if it is not healthy.
    """
    from edgeinfer._releases import FORMAT_VERSION, rollback
    from edgeinfer._settings import find_settings

    settings, progress = find_settings(), TerminalProgress()
    answers = rollback(
        devices, model, settings, progress, to=to, allow_new_structure=allow_new_structure
    )
    for answer in answers:
        if answer.error:
            print_error(f"{answer.place}: {answer.error}")
    if as_json:
        entries = [
            a.identity | {"current": a.value, "error": a.error and str(a.error)} for a in answers
        ]
        print_json({"format_version": FORMAT_VERSION, "devices": entries})
    else:
        rows = (
            (a.device, a.subject.name, "rollback failed" if a.error else a.value or "nothing")
            for a in answers
        )
        print_table(("Device", "Model", "Now in service"), rows)
    ctx.exit(max(answer.exit_status for answer in answers))
