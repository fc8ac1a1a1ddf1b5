"""What is to be packaged, whatever the format."""

import filecmp
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from edgeinfer._bundle.files import MANIFEST, find_changes
from edgeinfer._settings import Settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import replacing
from edgeinfer.core.manifest import Manifest, read_manifest
from edgeinfer.core.progress import Progress
from edgeinfer.generator.emit.identity import short_prefix


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest

    def require_intact(self) -> None:
        changes = find_changes(self.path, self.manifest)
        if not changes.leave_it_working or MANIFEST in changes.edited:
            names = ", ".join([*changes.missing, *changes.edited][:5])
            raise UsageError(
                f"{self.path} is not as it was built: {names} changed or went missing. "
                "Build it again with --force."
            )


@dataclass(frozen=True)
class PackageRequest:
    """A name or version that is given is as the user typed it. Each format has its own rules."""

    bundles: tuple[Bundle, ...]
    output: Path
    name: str | None
    version: str | None
    settings: Settings

    def default_name(self) -> str:
        """With a prefix, so that an upgrade by name never fetches a stranger's "detector"."""
        models = dict.fromkeys(short_prefix(bundle.manifest.model) for bundle in self.bundles)
        return "-".join(["edgeinfer", *models]).replace("_", "-")

    def architecture(self) -> str:
        found = {bundle.manifest.target.architecture: bundle.path for bundle in self.bundles}
        if len(found) > 1:
            which = " and ".join(f"{path} is for {name}" for name, path in found.items())
            raise UsageError(f"A package has one architecture, but {which}. Package them apart.")
        return next(iter(found))

    def targets(self) -> list[str]:
        """In the order in which a board tries them."""
        needs = {
            each.manifest.target.name: {*each.manifest.target.cpu_features} for each in self.bundles
        }
        given = {(each.manifest.model, each.manifest.target.name) for each in self.bundles}
        if missing := {(model, target) for model, _ in given for target in needs} - given:
            model, target = min(missing)
            raise UsageError(
                f"No bundle of {model} for {target} was given. A package needs each of its models "
                "for each of its targets."
            )
        for target, features in needs.items():
            if twins := [other for other in needs if other != target and needs[other] == features]:
                raise UsageError(
                    f"{target} and {twins[0]} need the same CPU features, so a board cannot "
                    "choose between them. Either runs on both: leave one out, or package them "
                    "apart, each with its own --name."
                )
        return sorted(needs, key=lambda target: (-len(needs[target]), target))

    @contextmanager
    def writing(self, path: Path, progress: Progress) -> Iterator[Path]:
        """Yields a draft of the package, which then takes `path`'s place."""
        with replacing(path) as draft:
            yield draft
            # A build may have replaced one meanwhile.
            for bundle in self.bundles:
                bundle.require_intact()
            if path.is_file() and not filecmp.cmp(path, draft, shallow=False):
                progress.warn(
                    f"{path.name} replaces a different package of the same version. A board that "
                    "has that one will not be upgraded: give a higher --version."
                )

    def dated_version(self) -> str:
        """It rises with each build, and any version that a user goes on to choose is higher."""
        seconds = os.environ.get("SOURCE_DATE_EPOCH") or max(
            (bundle.path / MANIFEST).stat().st_mtime for bundle in self.bundles
        )
        try:
            return f"{datetime.fromtimestamp(int(seconds), UTC):0.0.%Y%m%d.%H%M%S}"
        except (ValueError, OverflowError, OSError) as error:
            raise UsageError(
                f"SOURCE_DATE_EPOCH is {seconds!r}. Set it to seconds since 1970, or unset it."
            ) from error


def read_bundles(paths: Sequence[Path]) -> tuple[Bundle, ...]:
    """Sorted by model and target, so that the order of the arguments changes no byte."""
    found: dict[tuple[str, str], Bundle] = {}
    for path in paths:
        bundle = Bundle(path, read_manifest(path))
        bundle.require_intact()
        model, target = bundle.manifest.model, bundle.manifest.target.name
        first = found.setdefault((model, target), bundle)
        if not first.path.samefile(path):
            raise UsageError(
                f"{first.path} and {path} are both {model} for {target}. Leave one out, or give "
                "it another name as [models.NAME] in edgeinfer.toml."
            )
    return tuple(found[key] for key in sorted(found))
