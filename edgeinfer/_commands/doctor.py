"""edgeinfer doctor"""

import click

from edgeinfer._console import TerminalProgress, print_text

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command("doctor")
@click.argument("devices", metavar="[DEVICE]...", nargs=-1)
@click.pass_context
def command(ctx: click.Context, devices: tuple[str, ...]) -> None:
    """Check this machine's tools, or that devices are ready.

    It changes nothing on a device.
    """
    from edgeinfer._doctor import check_devices, check_this_machine
    from edgeinfer._settings import find_settings

    settings = find_settings()
    if devices:
        findings = check_devices(devices, settings, TerminalProgress())
    else:
        findings = list(check_this_machine(settings))
    place = None
    for finding in findings:
        if finding.place != place:
            place = finding.place
            print_text(f"{place}:")
        text = finding.text.replace("\n", "\n" + " " * 11)
        line = f"  {finding.verdict:8} {finding.subject}: {text}"
        print_text(line, colour=_COLOURS[finding.verdict])
    ctx.exit(max(finding.exit_status for finding in findings))
