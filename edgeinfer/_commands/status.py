"""edgeinfer status"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from edgeinfer._commands._common_flags import devices_argument, json_option, model_option
from edgeinfer._console import TerminalProgress, print_error, print_json, print_table

if TYPE_CHECKING:
    from edgeinfer._releases import Answer
    from edgeinfer.deploy.releases.history import History, Record

_SHOWN_FIELDS = {
    "created",
    "edgeinfer_version",
    "target",
    "precision",
    "structure_hash",
    "random_weights",
    "models",
}


@click.command("status")
@devices_argument
@model_option
@json_option
@click.pass_context
def command(ctx: click.Context, devices: tuple[str, ...], model: str | None, as_json: bool) -> None:
    """List the releases on devices, and which is in service."""
    from edgeinfer._releases import FORMAT_VERSION, status
    from edgeinfer._settings import find_settings

    progress = TerminalProgress()
    answers = status(devices, model, find_settings(), progress)
    for answer in answers:
        place, history = answer.place, answer.value
        if history is None:
            print_error(f"{place}: {answer.error}")
        elif history.locked_by:
            progress.note(f"{place} is being deployed or measured by {history.locked_by}.")
        elif history.misplaced:
            progress.warn(
                f"{place}: `{history.misplaced}` is a real folder or file, and not a link to a "
                "release. Move it aside before the next deploy or rollback."
            )
        elif history.pending:
            progress.warn(
                f"{place}: the last switch was never confirmed, as after a power cut. The next "
                "deploy or rollback undoes it."
            )
    if as_json:
        print_json({"format_version": FORMAT_VERSION, "devices": list(map(_entry, answers))})
    else:
        headers = (
            "Device",
            "Model",
            "State",
            "Release",
            "Deployed",
            "Target",
            "Precision",
            "Structure",
            "Weights",
        )
        rows = [
            [answer.device, answer.subject.name, *row]
            for answer in answers
            for row in _rows(answer)
        ]
        print_table(headers, (row + [""] * (len(headers) - len(row)) for row in rows))
    ctx.exit(max(answer.exit_status for answer in answers))


def _entry(answer: "Answer[History]") -> dict[str, Any]:
    entry: dict[str, Any] = answer.identity
    history = answer.value
    if history is None:
        return entry | {"error": str(answer.error)}
    return entry | {
        "error": None,
        "current": history.current,
        "previous": history.previous,
        "unconfirmed": history.pending is not None,
        "locked_by": history.locked_by,
        "releases": [
            {"name": name}
            | (record.model_dump(mode="json", include=_SHOWN_FIELDS) if record else {})
            for name, record in history.releases.items()
        ],
    }


def _rows(answer: "Answer[History]") -> Iterator[list[str]]:
    history = answer.value
    if history is None:
        yield ["unknown"]
        return
    if history.current is None:
        yield ["nothing in service"]
    for name, record in reversed(history.releases.items()):
        state = {history.previous: "previous", history.current: "current"}.get(name, "kept")
        if record is None:
            yield [f"{state}, damaged", name]
        else:
            yield [
                state,
                name,
                f"{record.created:%Y-%m-%d %H:%M %Z}",
                record.target,
                record.precision,
                record.structure_hash[:12],
                _weights(record) + " (random)" * record.random_weights,
            ]


def _weights(record: "Record") -> str:
    """The start of each model's checksum."""
    own = (
        f"{name} {record.files.get(f'models/{name}/weights.bin', '')[:12]}"
        for name in record.models
    )
    return ", ".join(own) or record.files.get("weights.bin", "")[:12]
