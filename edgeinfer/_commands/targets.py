"""edgeinfer targets"""

import click

from edgeinfer._console import print_table, print_text


@click.command()
def command() -> None:
    """List the built-in targets."""
    from edgeinfer.profiles import builtin_names, load_profile, runs_here

    rows = []
    for profile in map(load_profile, builtin_names()):
        here = "under QEMU" if profile.emulator_cpu else "no"
        if runs_here(profile.architecture, profile.cpu_features):
            here = "directly"
        rows.append((profile.name, profile.architecture, profile.isa, here, profile.description))
    print_table(("Target", "Architecture", "Vectors", "Runs here", "For"), rows)
    print_text(f"\nOn this machine, native is {load_profile('native').name}.")
