"""From the names in edgeinfer.toml to devices that can be talked to."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edgeinfer.core.manifest import Manifest
from edgeinfer.core.progress import SILENT, Progress
from edgeinfer.deploy.device import Device
from edgeinfer.deploy.local import this_machine


@contextmanager
def open_device(
    name: str | None, manifest: Manifest, settings: Any, progress: Progress = SILENT
) -> Iterator[Device]:
    with this_machine(manifest) as device:
        yield device
