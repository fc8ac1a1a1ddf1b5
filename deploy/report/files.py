"""Where a report goes, and writing it there."""

import os
import re
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import replacing
from edgeinfer.deploy.report.page import render_page
from edgeinfer.deploy.report.schema import Report


def default_directory(root: Path, device: str) -> Path:
    """A folder reports/<device>/<timestamp>/ that holds no report yet."""
    folder = root / "reports" / re.sub(r"[^\w.+-]|^\.", "_", device)
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    names = (f"{stamp}-{number}" if number > 1 else stamp for number in count(1))
    return next(folder / name for name in names if not (folder / name).exists())


def require_writable(directory: Path) -> None:
    """For before the work, which may be an hour's soak or change what a device has in service."""
    nearest = next(each for each in (directory, *directory.parents) if os.path.lexists(each))
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        raise UsageError(
            f"Cannot write the report to {directory}: {nearest} is not a writable folder. "
            "Name another folder with --report."
        )


def write_report(report: Report, directory: Path) -> Path:
    """Returns the page's path."""
    texts = {"report.json": report.model_dump_json(indent=1), "report.html": render_page(report)}
    try:
        for name, text in texts.items():
            with replacing(directory / name) as draft:
                draft.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"Cannot write the report to {directory}: {error.strerror}. "
            "Name another folder with --report."
        ) from error
    return directory / "report.html"
