"""From the names in edgeinfer.toml to devices that can be talked to."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from edgeinfer._settings import Settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.interaction import Interaction
from edgeinfer.deploy.local import this_machine
from edgeinfer.deploy.ssh.address import Address, parse_address
from edgeinfer.deploy.ssh.config import Login
from edgeinfer.deploy.ssh.openssh_device import OpenSshDevice


@contextmanager
def open_device(
    name: str | None, manifest: Manifest, settings: Settings, progress: Progress = SILENT
) -> Iterator[Device]:
    """What `--device` names, connected; without a name, this machine as it can run `manifest`."""
    if name is None:
        with this_machine(manifest) as here:
            how = f"emulated by {shlex.join(here.emulator)}" if here.emulator else "directly"
            progress.note(f"Running on this machine, {how}.")
            yield here
        return
    names = settings.device_names([name])
    if len(names) > 1:
        raise UsageError(f"{name} is a group. Name one of its devices: {', '.join(names)}.")
    with ssh_device(names[0], settings) as device:
        device.connect(interaction_for(progress), progress)
        how = f", emulated by {shlex.join(device.emulator)}" if device.emulator else ""
        progress.note(f"Running on {device.name}{how}.")
        yield device


def ssh_device(name: str, settings: Settings) -> Device:
    """Not yet connected."""
    # Fabric is slow to load, and commands that stay on this machine do without it.
    from edgeinfer.deploy.ssh.fabric_device import FabricDevice

    table = settings.devices[name]
    written = parse_address(table.host)
    address = Address(written.host, written.user, table.port or written.port)
    transport = OpenSshDevice if table.transport == "openssh" else FabricDevice
    return transport(
        name,
        Login(address, table.identity_file, table.known_hosts, table.ssh_config),
        directory=table.directory,
        emulator=tuple(shlex.split(table.emulator or "")),
        patience=table.timeout,
    )


def interaction_for(progress: Progress) -> Interaction:
    """Questions are asked only by the command line, and only on a terminal."""
    from edgeinfer._console import TerminalProgress
    from edgeinfer._prompts import TerminalInteraction

    return (
        TerminalInteraction(progress) if isinstance(progress, TerminalProgress) else Interaction()
    )
