"""report.json, and the page that shows it."""

from edgeinfer.deploy.report.baseline import compare_with_baseline
from edgeinfer.deploy.report.files import default_directory, require_writable, write_report
from edgeinfer.deploy.report.schema import BuildInfo, DeviceReport, Report, read_report

__all__ = [
    "BuildInfo",
    "DeviceReport",
    "Report",
    "compare_with_baseline",
    "default_directory",
    "read_report",
    "require_writable",
    "write_report",
]
