"""A release that is not on a device yet, and the conditions for putting it in service."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from numpy.typing import ArrayLike

from edgeinfer.checking.accuracy_loss import AccuracyLossRequest
from edgeinfer.checking.parity import Limits
from edgeinfer.core.manifest import Manifest
from edgeinfer.deploy.releases.contents import MODELS_FOLDER, Item
from edgeinfer.deploy.releases.history import Record
from edgeinfer.deploy.releases.hooks import Hooks
from edgeinfer.deploy.releases.layout import folder_name
from edgeinfer.deploy.report import Report


@dataclass(frozen=True)
class CandidateModel:
    bundle: Path
    manifest: Manifest
    # By their paths within the bundle.
    items: list[Item]
    max_latency_ms: float | None = None
    # The device's commands for this model by itself.
    lone_hooks: Hooks = field(default_factory=Hooks)
    parity_inputs: Mapping[str, ArrayLike] | None = None
    parity_limits: Limits = field(default_factory=Limits)
    accuracy_loss_request: AccuracyLossRequest = field(default_factory=AccuracyLossRequest)


@dataclass(frozen=True)
class Candidate:
    """An application, or a lone model: the same, but with its bundle at the release's top."""

    name: str
    models: list[CandidateModel]
    is_application: bool
    extra_items: list[Item] = field(default_factory=list)
    hooks: Hooks = field(default_factory=Hooks)
    keep_releases: int = 3

    @property
    def manifests(self) -> list[Manifest]:
        return [model.manifest for model in self.models]

    @property
    def items(self) -> list[Item]:
        return self._bundle_items + self.extra_items

    def folder_of(self, model: CandidateModel) -> PurePosixPath:
        """Where its bundle lies within the release."""
        if self.is_application:
            return PurePosixPath(MODELS_FOLDER, folder_name(model.manifest.model))
        return PurePosixPath()

    def items_of(self, model: CandidateModel) -> list[Item]:
        return [replace(item, path=str(self.folder_of(model) / item.path)) for item in model.items]

    def record(self) -> Record:
        return Record.of(
            self.manifests, self._bundle_items, self.extra_items, is_application=self.is_application
        )

    @property
    def _bundle_items(self) -> list[Item]:
        # In one order, so that the order in the settings does not change the digest.
        ordered = sorted(self.models, key=lambda model: model.manifest.model)
        return [item for model in ordered for item in self.items_of(model)]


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
