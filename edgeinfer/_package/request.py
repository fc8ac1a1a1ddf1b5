"""What is to be packaged, whatever the format."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from edgeinfer._bundle.files import MANIFEST, find_changes
from edgeinfer._settings import Settings
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest, read_manifest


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
