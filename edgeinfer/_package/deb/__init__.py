"""A Debian package, whose installation checks its models. docs/packages.md describes it."""

import hashlib
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

from edgeinfer._package.deb.archive import Member, write_deb
from edgeinfer._package.deb.control import Identity, control_text
from edgeinfer._package.request import Bundle, PackageRequest
from edgeinfer._package.verification import verify
from edgeinfer.core.errors import UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.releases.contents import Item, bundle_items
from edgeinfer.deploy.shell import assignments


def write_package(request: PackageRequest, progress: Progress) -> Path:
    identity = Identity.of(request)
    models, targets = _models(request.bundles), request.targets()
    path = request.output / identity.file_name
    with (
        tempfile.TemporaryDirectory(prefix="edgeinfer-") as scratch,
        request.writing(path, progress) as draft,
    ):
        items = _verified_items(request, Path(scratch), progress)
        with progress.step(f"Writing {path.name}"):
            folder = f"usr/lib/{identity.name}"
            # Versions with different files share no path, so none is overwritten while in service.
            listing = ascii([(name, items[name].sha256) for name in sorted(items)])
            release = hashlib.sha256(listing.encode()).hexdigest()[:12]
            data = {
                f"{folder}/releases/{release}/{name}": Member(
                    item.local, item.is_executable, item.object_name
                )
                for name, item in items.items()
            }
            data[f"{folder}/activate"] = _script(
                "activate",
                models,
                package=identity.name,
                release=release,
                targets=" ".join(targets),
            )
            control = {name: _script(name, folder=f"/{folder}") for name in ("postinst", "postrm")}
            control["control"] = Member(control_text(identity, request.bundles, [*items.values()]))
            write_deb(draft, control, data)
    return path


def _models(bundles: Sequence[Bundle]) -> list[str]:
    models = sorted({bundle.manifest.model for bundle in bundles})
    for model in models:
        if not model.isprintable():
            raise UsageError(
                f"A Debian package cannot hold a folder named {model!r}. Give the model another "
                "name as [models.NAME] in edgeinfer.toml."
            )
    return models


def _verified_items(
    request: PackageRequest, scratch: Path, progress: Progress
) -> Mapping[str, Item]:
    """By path within the release."""
    items: dict[str, Item] = {}
    for number, bundle in enumerate(request.bundles):
        check_file = scratch / f"check-{number}.bin"
        verify(bundle, request.settings, progress, check_file)
        place = f"{bundle.manifest.target.name}/models/{bundle.manifest.model}"
        check = Item.of("check.bin", check_file, is_executable=False)
        items |= {f"{place}/{item.path}": item for item in [*bundle_items(bundle.path), check]}
    return items


def _script(name: str, arguments: Sequence[str] = (), **variables: str) -> Member:
    head = f"#!/bin/sh\nset -eu\n{assignments(**variables)}"
    head += f"set -- {shlex.join(arguments)}\n" if arguments else ""
    body = (resources.files(__name__) / f"{name}.sh").read_text(encoding="utf-8")
    return Member(f"{head}\n{body}", is_executable=True)
