"""edgeinfer tune"""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from edgeinfer._commands._common_flags import (
    Seconds,
    json_option,
)
from edgeinfer._console import TerminalProgress, print_json, print_text
from edgeinfer.core.errors import UsageError
from edgeinfer.core.figures import figure

if TYPE_CHECKING:
    from edgeinfer._tune import TuneResult


@click.command("tune")
@click.argument("device", required=False)
@click.option("--model", metavar="MODEL", help="[default: each of the device's models]")
@click.option("--target", metavar="TARGET", help="[default: the device's; here, native]")
@click.option(
    "--threads",
    metavar="N",
    type=click.IntRange(min=1),
    help="The number that your application uses.  [default: the big cores]",
)
@click.option(
    "--budget",
    metavar="SECONDS",
    type=Seconds(),
    default=600,
    show_default=True,
    help="The time to spend on each model, builds included.",
)
@json_option
def command(
    device: str | None,
    model: str | None,
    target: str | None,
    threads: int | None,
    budget: float,
    as_json: bool,
) -> None:
    """Find each layer's fastest plan on DEVICE, or on this machine.

    The tuning file is written only if parity holds and the whole model is faster. Later builds
    use it.
    """
    from edgeinfer._assignments import models_of
    from edgeinfer._settings import find_settings
    from edgeinfer._tune import tune_model

    settings, progress = find_settings(), TerminalProgress()
    if device is not None:
        members = settings.device_names([device])
        if len(members) > 1:
            raise UsageError(
                f"{device} is a group, and one tuning serves every device of a target. "
                f"Name one of them: {', '.join(members)}."
            )
        device = members[0]
    models = models_of(device, settings) if device and not model else settings.model_names(model)
    results = []
    for name in models:
        result = tune_model(
            name,
            settings,
            device=device,
            target=target,
            threads=threads,
            budget=budget,
            progress=progress,
        )
        results.append(result.model_dump(mode="json"))
        if not as_json:
            _print_result(result)
    if as_json:
        print_json({"format_version": 1, "models": results})


def _print_result(result: TuneResult) -> None:
    print_text(
        f"{result.model} on {result.device} ({result.target}), with threads = {result.threads}; "
        f"trials: {result.trials}."
    )
    if result.before_ms is not None and result.after_ms is not None:
        print_text(
            f"{figure(result.before_ms)} ms before, {figure(result.after_ms)} ms after; "
            f"choices changed: {result.changed_layers}."
        )
    if result.path:
        print_text(f"Parity holds. Wrote {result.path}, which builds now use.", colour="green")
    elif result.trials:
        print_text("Nothing was faster by more than the noise, so the plan stays as it is.")
    else:
        print_text("No layer has another candidate, so there is nothing to tune.")
    if result.untried:
        print_text(
            f"Less promising candidates left untried: {result.untried}. --budget allows more."
        )
