"""The releases that a device holds. All of it is the device's word, so all of it is checked."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ValidationError

from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.shell import fields, safe_excerpt

# A serial number, since a board's clock may be wrong, and the start of the contents' digest.
_NAME = re.compile(r"([0-9]{4,9})-[0-9a-f]{8}")

_LIST = r"""
[ -d "$home" ] || exit 0
cd "$home" || exit
require_layout
echo "current $(readlink current)"
echo "previous $(readlink previous)"
[ -z "$(ls pending 2>/dev/null)" ] || echo pending
for claim in locks/*; do
  case $claim in "locks/$token".*) continue ;; esac
  if is_live "$claim"; then printf 'lock %s\n' "$(readlink "$claim")"; fi
done
for release in releases/*; do
  printf '%s %s\n' "$release" "$(tr -d '\n' 2>/dev/null <"$release/release.json")"
done
"""

_Shown = Annotated[str, AfterValidator(lambda text: safe_excerpt(text, 200).replace("\n", " "))]


class Record(BaseModel):
    """release.json."""

    format_version: Literal[1] = 1
    # By the clock of the machine that deployed.
    created: datetime
    edgeinfer_version: _Shown
    target: _Shown
    precision: _Shown = "fp32"
    structure_hash: _Shown
    random_weights: bool
    # SHA-256 by path within the release.
    files: dict[str, str]
    # Those of the user's own files that are executable.
    programs: tuple[str, ...]
    # Over the files and the restart command: equal digests need no new release.
    digest: str

    @classmethod
    def of(
        cls, manifest: Manifest, own: Sequence[Item], extra: Sequence[Item], restart: str | None
    ) -> Self:
        items = [*own, *extra]
        identity = ascii([restart, *((item.path, item.object_name) for item in items)])
        return cls(
            created=datetime.now(UTC).replace(microsecond=0),
            edgeinfer_version=manifest.edgeinfer_version,
            target=manifest.target.name,
            precision=manifest.precision,
            structure_hash=manifest.structure_hash,
            random_weights=manifest.random_weights,
            files={item.path: item.sha256 for item in items},
            programs=tuple(item.path for item in extra if item.is_executable),
            digest=hashlib.sha256(identity.encode()).hexdigest(),
        )

    def breaks_programs_linked_to(self, other: "Record") -> bool:
        """A program that is sent again unchanged was not linked again."""
        brings_program = any(
            self.files.get(path) not in other.files.values() for path in self.programs
        )
        return self.structure_hash != other.structure_hash and not brings_program


@dataclass(frozen=True)
class History:
    # Oldest first. None stands for a release whose record cannot be read.
    releases: dict[str, Record | None]
    current: str | None
    previous: str | None
    # A switch was begun and neither confirmed nor undone: it is under way, or the power failed.
    is_unconfirmed: bool
    locked_by: str | None

    @property
    def in_service(self) -> Record | None:
        return self.releases.get(self.current or "")

    def next_name(self, record: Record) -> str:
        return f"{max(map(serial, self.releases), default=0) + 1:04}-{record.digest[:8]}"

    def after_adding(self, name: str, record: Record) -> Self:
        releases = self.releases | {name: record}
        return replace(self, releases=releases, current=name, previous=self.current)

    def surplus(self, keep: int) -> list[str]:
        """All but `keep` releases: the current one, the previous one and the newest others."""
        protected = self.releases.keys() & {self.current, self.previous}
        others = [name for name in self.releases if name not in protected]
        return others[: max(0, len(self.releases) - keep)]


def require_same_structure(record: Record, history: History, device: str) -> None:
    old = history.in_service
    if old and record.breaks_programs_linked_to(old):
        raise UsageError(
            f"The model's structure ({record.structure_hash[:12]}) differs from that of release "
            f"{history.current}, which is in service on {device} ({old.structure_hash[:12]}). A "
            "program linked against that one would reject these weights. List the relinked "
            "program under the device's `files`, or pass --allow-new-structure."
        )


def serial(name: str) -> int:
    return int(name.partition("-")[0])


def read_history(directory: ModelDirectory) -> History:
    device = directory.device
    script = directory.script(_LIST)
    return parse_history(device.check(script, "list the releases", timeout=device.patience))


def parse_history(output: str) -> History:
    said = dict(fields(output))
    records = {name: _record(text) for key, text in said.items() if (name := _release_name(key))}
    releases = {name: records[name] for name in sorted(records, key=serial)}

    def linked(link: str) -> str | None:
        name = _release_name(said.get(link, ""))
        return name if name in releases else None

    return History(
        releases=releases,
        current=linked("current"),
        previous=linked("previous"),
        is_unconfirmed="pending" in said,
        locked_by=safe_excerpt(said["lock"], 100) if "lock" in said else None,
    )


def _release_name(path: str) -> str | None:
    folder, _, name = path.rstrip("/").partition("/")
    return name if folder == "releases" and _NAME.fullmatch(name) else None


def _record(text: str) -> Record | None:
    try:
        return Record.model_validate_json(text)
    except ValidationError:
        return None
