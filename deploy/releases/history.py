"""The releases that a device holds. All of it is the device's word, so all of it is checked."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from shlex import quote
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from edgeinfer.core.errors import DeviceError, UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.hooks import Hooks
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
if [ -n "$(ls pending 2>/dev/null)" ]; then
  echo "pending $(readlink pending/previous)"
  echo "added $(readlink pending/added)"
fi
for link in current previous; do
  [ -L $link ] || [ ! -e $link ] || echo "misplaced $link"
done
for claim in locks/*; do
  case $claim in "locks/$token".*) continue ;; esac
  if is_live "$claim"; then printf 'lock %s\n' "$(readlink "$claim")"; fi
done
for release in releases/*; do
  printf '%s %s\n' "$release" "$(tr -d '\n' 2>/dev/null <"$release/release.json")"
  hooks=commands/${release##*/}
  printf '%s %s\n' "$hooks" "$(tr -d '\n' 2>/dev/null <"$hooks.json")"
done
"""

_Shown = Annotated[str, AfterValidator(lambda text: safe_excerpt(text, 200).replace("\n", " "))]
_Stored = TypeVar("_Stored", bound=BaseModel)


class ModelRecord(BaseModel):
    """One of an application's models."""

    precision: _Shown
    structure_hash: _Shown
    random_weights: bool


class Record(BaseModel):
    """release.json. For an application, the fields of a model sum up all of `models`."""

    format_version: Literal[1] = 1
    # By the clock of the machine that deployed.
    created: datetime
    edgeinfer_version: _Shown
    target: _Shown
    precision: _Shown = "fp32"
    structure_hash: _Shown
    random_weights: bool
    # Empty for a lone model.
    models: dict[_Shown, ModelRecord] = Field(default_factory=dict)
    # SHA-256 by path within the release.
    files: dict[str, str]
    # Those of the user's own files that are executable.
    programs: tuple[str, ...]
    # Over the files. Version 0.1.0 took in the restart command too.
    digest: str

    @classmethod
    def of(
        cls,
        manifests: Sequence[Manifest],
        own: Sequence[Item],
        extra: Sequence[Item],
        *,
        is_application: bool,
    ) -> Self:
        items, first = [*own, *extra], manifests[0]
        models = {each.model: ModelRecord.model_validate(dict(each)) for each in manifests}
        structures = ascii(sorted((name, each.structure_hash) for name, each in models.items()))
        return cls(
            created=datetime.now(UTC).replace(microsecond=0),
            edgeinfer_version=first.edgeinfer_version,
            target=first.target.name,
            precision=", ".join(dict.fromkeys(each.precision for each in manifests)),
            structure_hash=_sha256(structures) if is_application else first.structure_hash,
            random_weights=any(each.random_weights for each in manifests),
            models=models if is_application else {},
            files={item.path: item.sha256 for item in items},
            programs=tuple(item.path for item in extra if item.is_executable),
            digest=_digest(None, ((item.path, item.object_name) for item in items)),
        )

    def was_made_with(self, restart: str | None) -> bool:
        """For a lone model's release by version 0.1.0, whose digest is all that tells."""
        programs = {"bin/runner", *self.programs}
        objects = ((path, sha + ".x" * (path in programs)) for path, sha in self.files.items())
        return self.digest == _digest(restart, objects)

    def has_files_of(self, other: "Record") -> bool:
        return (self.files, set(self.programs)) == (other.files, set(other.programs))

    def structures(self, name: str) -> Mapping[str, str]:
        """By model. `name` is that of a lone one."""
        found = {model: each.structure_hash for model, each in self.models.items()}
        return found or {name: self.structure_hash}

    def brings_program(self, other: "Record") -> bool:
        """A program that is sent again unchanged was not linked again."""
        return any(self.files.get(path) not in other.files.values() for path in self.programs)


@dataclass(frozen=True)
class Pending:
    """A switch that is neither confirmed nor undone: it is under way, or the power failed."""

    # False if only its traces are left.
    needs_undo: bool
    old: str | None
    # The release that it brought, which goes with it.
    added: str | None


@dataclass(frozen=True)
class History:
    # Oldest first. None stands for a release whose record cannot be read.
    releases: dict[str, Record | None]
    current: str | None
    previous: str | None
    pending: Pending | None
    locked_by: str | None
    # By release. Those of version 0.1.0 have none.
    hooks: dict[str, Hooks] = field(default_factory=dict)
    # `current` or `previous`, if it is a real folder or file.
    misplaced: str | None = None

    @property
    def in_service(self) -> Record | None:
        return self.releases.get(self.current or "")

    def hooks_of(self, release: str, settings: Hooks) -> Hooks:
        """A release's own commands. Today's settings stand in for what it lacks."""
        own = self.hooks.get(release)
        if own is None:
            return Hooks() if settings.service else settings
        # Its program was started some other way, and only today's restart can bring it back.
        return own if own.starts_program else own.model_copy(update={"restart": settings.restart})

    def lost_its_restart(self, release: str, settings: Hooks) -> bool:
        """Whether it was started by a command that is neither stored nor today's."""
        record = self.releases.get(release)
        if record is None or release in self.hooks:
            return False
        return not (record.was_made_with(None) or record.was_made_with(settings.restart))

    def settled(self) -> Self:
        """As it will be once an unconfirmed switch is undone."""
        if self.pending is None:
            return self
        current = self.pending.old if self.pending.needs_undo else self.current
        gone = self.pending.added if self.pending.added != current else None
        releases = {name: record for name, record in self.releases.items() if name != gone}
        return replace(self, releases=releases, current=current, pending=None)

    def next_name(self, record: Record) -> str:
        return f"{max(map(serial, self.releases), default=0) + 1:04}-{record.digest[:8]}"

    def after_adding(self, name: str, record: Record) -> Self:
        releases = self.releases | {name: record}
        previous = self.current or self.previous
        return replace(self, releases=releases, current=name, previous=previous)

    def surplus(self, keep: int) -> list[str]:
        """All but `keep` releases: the current one, the previous one and the newest others."""
        protected = self.releases.keys() & {self.current, self.previous}
        others = [name for name in self.releases if name not in protected]
        return others[: max(0, len(self.releases) - keep)]


def require_same_structure(record: Record, history: History, directory: ModelDirectory) -> None:
    old = history.in_service
    if old is None or record.brings_program(old):
        return
    before = old.structures(directory.name)
    for model, structure in record.structures(directory.name).items():
        if before.get(model, structure) != structure:
            raise UsageError(
                f"The structure of {model} ({structure[:12]}) differs from that in release "
                f"{history.current}, which is in service on {directory.device.name} "
                f"({before[model][:12]}). A program linked against that one would reject these "
                "weights. List the relinked program under `files`, or pass --allow-new-structure."
            )


def require_links(history: History, directory: ModelDirectory) -> None:
    """What stands in a link's place may be the only copy of someone's work, so it stays."""
    if history.misplaced:
        path = f"{directory.path}/{history.misplaced}"
        raise DeviceError(
            f"{safe_excerpt(path)} on {directory.device.name} is a real folder or file, and has "
            "to be a link to a release; a copy that follows links does this. Move it aside there, "
            f"then deploy, or roll back with --to: mv {quote(path)} {quote(path + '.saved')}"
        )


def serial(name: str) -> int:
    return int(name.partition("-")[0])


def read_history(directory: ModelDirectory) -> History:
    device = directory.device
    script = directory.script(_LIST)
    return parse_history(device.check(script, "list the releases", timeout=device.patience))


def parse_history(output: str) -> History:
    said = dict(fields(output))
    names = sorted(filter(None, map(_release_name, said)), key=serial)
    releases = {name: _parsed(Record, said.get(f"releases/{name}", "")) for name in names}
    hooks = {name: _parsed(Hooks, said.get(f"commands/{name}", "")) for name in names}

    def linked(link: str) -> str | None:
        name = _release_name(said.get(link, ""))
        return name if name in releases else None

    pending = Pending(bool(said.get("pending")), linked("pending"), linked("added"))
    return History(
        releases=releases,
        current=linked("current"),
        previous=linked("previous"),
        pending=pending if "pending" in said else None,
        locked_by=safe_excerpt(said["lock"], 100) if "lock" in said else None,
        hooks={name: each for name, each in hooks.items() if each},
        misplaced=safe_excerpt(said["misplaced"], 20) if "misplaced" in said else None,
    )


def _release_name(path: str) -> str | None:
    folder, _, name = path.rstrip("/").partition("/")
    return name if folder == "releases" and _NAME.fullmatch(name) else None


def _parsed(kind: type[_Stored], text: str) -> _Stored | None:
    try:
        return kind.model_validate_json(text)
    except ValidationError:
        return None


def _digest(restart: str | None, objects: Iterable[tuple[str, str]]) -> str:
    return _sha256(ascii([restart, *objects]))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
