"""Verifies a bundle on this machine, and can keep the outputs for a device to compare with."""

from pathlib import Path

from edgeinfer._package.request import Bundle
from edgeinfer._parity_request import parity_arguments
from edgeinfer._settings import Settings
from edgeinfer.checking.parity import run_parity
from edgeinfer.checking.parity.check_file import write_check_file
from edgeinfer.core.errors import CheckFailed, UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.local import this_machine
from edgeinfer.deploy.staging import Staged, staged


def verify(
    bundle: Bundle, settings: Settings, progress: Progress, check_file: Path | None = None
) -> None:
    manifest = bundle.manifest
    inputs, limits = parity_arguments(manifest, settings)
    with this_machine(manifest) as here, staged(here, bundle.path, progress) as ready:
        if check_file:
            _require_check(ready)
        run = run_parity(ready, inputs=inputs, limits=limits, progress=progress)
        if check_file and manifest.state and run.result.passed:
            # An installation's check is the first inference of a context.
            run = run_parity(ready, inputs=inputs, limits=limits, fresh=True, progress=progress)
        if not run.result.passed:
            raise CheckFailed(
                f"{bundle.path} was not packaged. {run.result.summary}\n"
                "`edgeinfer verify --layers` shows where it goes wrong."
            )
        if check_file:
            write_check_file(check_file, manifest, run, limits)
            _try_check(ready, check_file, progress)
        how = ", emulated" if ready.emulated else ""
    progress.note(f"{manifest.model} for {manifest.target.name}{how}: {run.result.summary}")
    for note in run.result.notes:
        progress.warn(note)
    if manifest.random_weights:
        progress.warn(f"{manifest.model} has random weights: its answers mean nothing.")


def _try_check(ready: Staged, check_file: Path, progress: Progress) -> None:
    with progress.step(f"Trying the check that {ready.manifest.model}'s installation runs"):
        command = ready.command(["--check", str(check_file)])
        tried = ready.device.run(command, timeout=ready.time_limit(1))
    if tried.status == CheckFailed.exit_status:
        raise CheckFailed(f"{ready.bundle} does not repeat its results: {tried.complaint}")
    if not tried.ok:
        raise ready.failure(tried)


def _require_check(ready: Staged) -> None:
    usage = ready.device.run(ready.command(["--help"]), timeout=ready.time_limit(0))
    if not usage.ok:
        raise ready.failure(usage)
    if "--check" not in usage.stdout.split():
        raise UsageError(
            f"{ready.bundle} was built by an earlier edgeinfer, whose runner cannot check an "
            "installation (it has no --check). Build it again with `edgeinfer build`."
        )
