"""edgeinfer deploy"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeinfer._commands._common_flags import (
    Seconds,
    devices_argument,
    json_option,
    model_option,
    new_structure_option,
)
from edgeinfer._console import TerminalProgress, print_error, print_json, print_table, print_text
from edgeinfer.core.figures import figure, size_text

if TYPE_CHECKING:
    from edgeinfer._deploy import Deployment
    from edgeinfer.deploy.rollout import Outcome

_PATH = click.Path(path_type=Path)


@click.command("deploy", short_help="Put models in service on devices, checked and timed there.")
@devices_argument
@model_option
@click.option("--bundle", type=_PATH, metavar="DIR", help="This bundle as it is, never rebuilt.")
@click.option("--emulate", is_flag=True, help="Use QEMU on this machine; DEVICE may be a target.")
@click.option("--report", type=_PATH, metavar="DIR", help="Where to write the report.")
@click.option(
    "--canary",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Go on only if the first N devices succeed.",
)
@click.option(
    "--no-bench",
    is_flag=True,
    help="Spare a busy board the benchmark. A latency limit is still checked, in a few runs.",
)
@click.option(
    "--layers/--no-layers",
    default=None,
    help="Hold every layer to its error budget, or compare the outputs alone. By default layers "
    "are compared for the report where their tensors are cheap to fetch, and always in fp16 "
    "and int8.",
)
@click.option("--dry-run", is_flag=True, help="Show what would happen; change no device.")
@click.option(
    "--baseline", type=_PATH, metavar="REPORT", help="Fail if slower than in this report.json."
)
@click.option(
    "--duration",
    type=Seconds(),
    metavar="SECONDS",
    help="Soak for this long.",
)
@new_structure_option
@json_option
@click.pass_context
def command(
    ctx: click.Context, /, devices: tuple[str, ...], no_bench: bool, as_json: bool, **options: Any
) -> None:
    """Build if need be, push, check parity, benchmark, put in service and write a report.

    DEVICE is a device or a group from edgeinfer.toml. What is in service changes only once every
    check has passed on that device.
    """
    from edgeinfer._deploy import deploy_devices
    from edgeinfer._settings import find_settings

    progress = TerminalProgress()
    result = deploy_devices(
        devices, find_settings(), bench=not no_bench, progress=progress, **options
    )
    for entry in result.report.devices:
        place = f"{entry.model} on {entry.name}"
        if entry.build and entry.build.random_weights:
            progress.warn(f"{place} has random weights: its answers mean nothing.")
        for note in entry.parity.notes if entry.parity else ():
            progress.warn(f"{place}: {note}")
        for note in entry.price.notes if entry.price else ():
            progress.note(f"{place}: {note}")
        for flag in entry.benchmark.flags if entry.benchmark else ():
            progress.warn(f"{place}: {flag.text}")
    # An application's models share their outcome.
    for entry in {entry.place: entry for entry in result.report.devices}.values():
        if entry.outcome == "failed":
            print_error(f"{entry.place}: {entry.error}")
        elif entry.is_skipped:
            progress.note(f"{entry.place}: {entry.error}")
    if as_json:
        print_json(_document(result))
    else:
        _print_summary(result)
    ctx.exit(result.exit_status)


def _document(result: "Deployment") -> dict[str, Any]:
    """The report, with what only a deploy knows."""
    document = result.report.model_dump(mode="json")
    for entry, outcome in zip(document["devices"], result.outcomes, strict=True):
        entry |= {"bytes_sent": outcome.bytes_sent, "plan": outcome.plan}
    return document | {"report": str(result.pages[0]) if result.pages else None}


def _print_summary(result: "Deployment") -> None:
    for outcome in {outcome.entry.place: outcome for outcome in result.outcomes}.values():
        if outcome.entry.outcome == "planned":
            print_text(f"For {outcome.entry.place}, a deploy would:")
            print_text("".join(f"  {step}\n" for step in outcome.plan))
    headers = ("Device", "Model", "Outcome", "Release", "Sent", "Parity", "Median", "p99")
    print_table(headers, map(_row, result.outcomes), right=("Sent",))
    for entry in result.report.devices:
        if entry.price:
            print_text(f"{entry.model} on {entry.name}. {entry.price.summary}")
    if result.pages:
        print_text(f"Report: {result.pages[0]}")


def _row(outcome: "Outcome") -> list[str]:
    entry, parity, latency = outcome.entry, outcome.entry.parity, outcome.entry.latency_ms
    label = " (emulated)" if entry.emulated else ""
    verdict = "passed" if parity and parity.passed else "FAILED"
    measure = "SNR" if parity and parity.error_text.endswith("dB") else "error"
    return [
        entry.name,
        f"{entry.application}/{entry.model}" if entry.application else entry.model,
        entry.outcome or "-",
        entry.release or "-",
        size_text(outcome.bytes_sent) if parity or outcome.bytes_sent else "-",
        f"{verdict}, {measure} {parity.error_text}" if parity else "-",
        f"{figure(latency.median)} ms{label}" if latency else "-",
        f"{figure(latency.p99)} ms{label}" if latency else "-",
    ]
