"""Where a report goes, and writing it there."""

import re
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from pydantic_core import to_json

from edgeinfer.core import files
from edgeinfer.core.errors import UsageError
from edgeinfer.core.text import encodable, encodable_json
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
    files.require_writable(directory, "the report", "--report")


def write_report(report: Report, directory: Path) -> Path:
    """Returns the page's path."""
    document = encodable_json(report.model_dump())
    texts = {
        "report.json": to_json(document, indent=1, inf_nan_mode="null").decode(),
        "report.html": encodable(render_page(report)),
    }
    try:
        for name, text in texts.items():
            with files.replacing(directory / name) as draft:
                draft.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"Cannot write the report to {directory}: {error.strerror}. "
            "Name another folder with --report."
        ) from error
    return directory / "report.html"
