"""Decides whether a bundle may be, and has to be, built; then puts the new one in its place."""

import errno
import json
import os
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from edgeinfer._bundle.files import (
    Changes,
    file_names,
    find_changes,
    is_compiled,
    keep_additions,
    keep_times,
    seal,
)
from edgeinfer._bundle.key import build_key
from edgeinfer._bundle.request import BuildRequest, make_request
from edgeinfer._bundle.swap import exclusive, new_draft, publish
from edgeinfer._settings import Settings
from edgeinfer._settings.build_options import BuildOptions
from edgeinfer.core.errors import ToolError, UsageError
from edgeinfer.core.manifest import Manifest, read_manifest
from edgeinfer.core.progress import SILENT, Progress


def build_bundle(
    model: str,
    target: str,
    settings: Settings,
    *,
    bundle: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    force: bool = False,
    progress: Progress = SILENT,
) -> Path:
    """Build unless the bundle is up to date. `force` builds anew, over hand edits too."""
    request = make_request(model, target, settings, overrides)
    return _update(request, bundle or request.default_bundle, progress, force=force)


def ensure_bundle(model: str, target: str, settings: Settings, progress: Progress = SILENT) -> Path:
    """Build from the settings, but never in place of a bundle that has other options."""
    request = make_request(model, target, settings)
    check_old = partial(_check_same_options, request, target)
    return _update(request, request.default_bundle, progress, check_old=check_old)


def _update(
    request: BuildRequest,
    named: Path,
    progress: Progress,
    *,
    force: bool = False,
    check_old: Callable[[Manifest], None] | None = None,
) -> Path:
    bundle = named.resolve()
    try:
        if bundle.exists() and not bundle.is_dir():
            raise UsageError(f"{named} is a file. Name a folder with --bundle.")
        if os.path.ismount(bundle):
            raise UsageError(
                f"{named} is a mount point, and a build replaces a bundle's folder as a whole. "
                "Name a folder inside it with --bundle."
            )
        with exclusive(bundle, progress):
            old = _existing_manifest(bundle, force)
            if old and check_old:
                check_old(old)
            changes = find_changes(bundle, old) if old else Changes()
            if old and not force and _is_current(old, changes, request):
                if changes.edited:
                    progress.warn(
                        f"{_edited(named, changes)}\nThe runner and library were built without "
                        "these edits. `edgeinfer build --force` restores the files."
                    )
                progress.note(f"{request.name} for {request.profile.name} is up to date.")
                return named
            if changes.edited and not force:
                raise UsageError(
                    f"{_edited(named, changes)}\nA rebuild would overwrite them. Save what you "
                    "want to keep, then run `edgeinfer build` with --force."
                )
            _rebuild(request, bundle, old, changes, force, progress)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        way_out = "Free some space there and in the temporary folder" if is_full else "Mend that"
        raise ToolError(
            f"Cannot build {named}: {error}. An earlier bundle there is untouched. {way_out}, or "
            "choose another folder with --bundle."
        ) from error
    return named


def _rebuild(
    request: BuildRequest,
    bundle: Path,
    old: Manifest | None,
    changes: Changes,
    force: bool,
    progress: Progress,
) -> None:
    # Imported here because it brings in ONNX and NumPy, which an up-to-date build does without.
    from edgeinfer._bundle.contents import fill

    if Path.cwd().is_relative_to(bundle):
        raise UsageError(
            f"The working directory is in {bundle}, which a build replaces as a whole. Run the "
            "command from outside it, or name another folder with --bundle."
        )
    is_reusable = not force and not any(map(is_compiled, changes.missing))
    draft = new_draft(bundle)
    earlier = (bundle, old) if old and is_reusable else None
    new = seal(draft, fill(draft, request, earlier, progress))
    if old:
        keep_times(bundle, old, draft, new, changes.edited)
    if bundle.exists():
        if old and not force and (late := find_changes(bundle, old)).edited:
            raise UsageError(
                f"{_edited(bundle, late)}\nThat was during the build, which stops here."
            )
        keep_additions(bundle, old.files if old else (), draft, force=force)
    publish(draft, bundle)


def _is_current(old: Manifest, changes: Changes, request: BuildRequest) -> bool:
    return changes.leave_it_working and old.build_key == build_key(request, old.external_data)


def _existing_manifest(bundle: Path, force: bool) -> Manifest | None:
    if not bundle.exists() or not any(bundle.iterdir()):
        return None
    try:
        return read_manifest(bundle)
    except UsageError as error:
        if force:
            return None
        examples = ", ".join(file_names(bundle)[:3]) or "folders"
        raise UsageError(
            f"{bundle} holds files ({examples}) and is not a bundle that this edgeinfer can "
            "read. Choose another folder with --bundle, or pass --force to write a bundle there "
            "over any files of the same names."
        ) from error


def _check_same_options(request: BuildRequest, target: str, old: Manifest) -> None:
    built = BuildOptions().model_dump(mode="json") | old.options
    differences = [
        f"  {key}: {json.dumps(built[key])} in the bundle, {json.dumps(wanted)} in the settings"
        for key, wanted in request.recorded_options().items()
        if built[key] != wanted
    ]
    if differences:
        bundle = request.default_bundle
        rebuild = shlex.join(["edgeinfer", "build", request.name, "--target", target])
        raise UsageError(
            "\n".join(
                [f"{bundle} was built with other options than the settings give:", *differences]
            )
            + "\nUse it as it is with --bundle, put its options in edgeinfer.toml, or replace it "
            f"with `{rebuild}`."
        )


def _edited(bundle: Path, changes: Changes) -> str:
    return "\n  ".join([f"Generated files in {bundle} were edited or damaged:", *changes.edited])
