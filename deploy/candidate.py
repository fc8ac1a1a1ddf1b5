"""A release that is not on a device yet, and the conditions for putting it in service."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from numpy.typing import ArrayLike

from edgeinfer.checking.accuracy_loss import AccuracyLossRequest
from edgeinfer.checking.parity import Limits
from edgeinfer.core.manifest import Manifest
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.history import Record
from edgeinfer.deploy.releases.switch import Hooks
from edgeinfer.deploy.report import Report


@dataclass(frozen=True)
class Candidate:
    bundle: Path
    manifest: Manifest
    bundle_items: list[Item]
    extra_items: list[Item] = field(default_factory=list)
    hooks: Hooks = field(default_factory=Hooks)
    max_latency_ms: float | None = None
    keep_releases: int = 3
    parity_inputs: Mapping[str, ArrayLike] | None = None
    parity_limits: Limits = field(default_factory=Limits)
    accuracy_loss_request: AccuracyLossRequest = field(default_factory=AccuracyLossRequest)

    @property
    def items(self) -> list[Item]:
        return self.bundle_items + self.extra_items

    def record(self) -> Record:
        return Record.of(self.manifest, self.bundle_items, self.extra_items, self.hooks.restart)


@dataclass(frozen=True)
class RolloutOptions:
    """What one deploy was asked for, on every device."""

    bench: bool = True
    duration: float | None = None
    baseline: Report | None = None
    allow_new_structure: bool = False
    dry_run: bool = False
    # None compares the layers where that is cheap.
    layers: bool | None = None
