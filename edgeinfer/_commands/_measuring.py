"""The arguments and the printing that run, verify and bench share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgeinfer._console import print_json, print_text
from edgeinfer.core.errors import CheckFailed, UsageError
from edgeinfer.core.progress import Progress

if TYPE_CHECKING:
    from edgeinfer.deploy.report import DeviceReport


def _not_a_model(ctx: click.Context, parameter: click.Parameter, bundle: Path) -> Path:
    """Other commands take a model's name or file, so people type one here too."""
    if os.path.lexists(bundle / "manifest.json"):
        return bundle
    from edgeinfer._settings import find_settings

    builds = (
        find_settings().root / "build" / bundle.name.removesuffix(".onnx").removesuffix(".tflite")
    )
    if bundle.name and (manifests := sorted(builds.glob("[!.]*/manifest.json"))):
        found = ", ".join(os.path.relpath(each.parent) for each in manifests)
        raise UsageError(f"{bundle} is not a bundle. Name one of that model's: {found}.")
    return bundle


bundle_argument = click.argument("bundle", type=click.Path(path_type=Path), callback=_not_a_model)
bundles_argument = click.argument(
    "bundles",
    metavar="BUNDLE...",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path),
    callback=lambda ctx, parameter, paths: tuple(_not_a_model(ctx, parameter, p) for p in paths),
)
device_option = click.option(
    "--device", metavar="DEVICE", help="A device from edgeinfer.toml.  [default: this machine]"
)
input_option = click.option(
    "--input",
    "inputs",
    metavar="[NAME=]FILE",
    multiple=True,
    help="An input, as .npy, .npz (arrays by input name) or a picture. May be repeated.",
)
report_option = click.option(
    "--report",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write report.json and report.html there.",
)


def print_heading(entry: DeviceReport) -> None:
    traits = [entry.build.precision] if entry.build else []
    traits += ["emulated"] if entry.emulated else []
    traits += ["random weights"] if entry.build and entry.build.random_weights else []
    print_text(f"{entry.model} on {entry.name}" + "".join(f", {trait}" for trait in traits))


def conclude(
    entry: DeviceReport, directory: Path | None, as_json: bool, progress: Progress
) -> None:
    """Write the report, print its JSON, and fail if a check did."""
    from edgeinfer.deploy.report import Report, write_report

    report = Report(devices=[entry])
    if as_json:
        print_json(report.model_dump(mode="json"))
    if directory is not None:
        (progress.note if as_json else print_text)(f"Report: {write_report(report, directory)}")
    if entry.failures:
        raise CheckFailed("\n".join(entry.failures))
