"""report.html: one page with no script, that fetches nothing."""

import json
from importlib import resources

from jinja2 import Environment, FunctionLoader, StrictUndefined

from edgeinfer.checking.parity.noise import db_text
from edgeinfer.core.figures import figure, size_text
from edgeinfer.deploy.benchmark.wording import telemetry_rows
from edgeinfer.deploy.report import charts
from edgeinfer.deploy.report.schema import DeviceReport, Report

_FILES = resources.files("edgeinfer.deploy.report")


def render_page(report: Report) -> str:
    environment = Environment(
        loader=FunctionLoader(_text),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        figure=figure,
        size=size_text,
        db=db_text,
        share=lambda value: "–" if value is None else f"{value:.2%}",
        noise_chart=charts.noise_chart,
        charts=_charts,
        doubts=_doubts,
        telemetry_rows=telemetry_rows,
        literal=lambda value: json.dumps(value, ensure_ascii=False),
    )
    template = environment.get_template("page.html")
    return template.render(
        report=report, style=_text("page.css"), verdict=_verdict(report), errors=_errors(report)
    )


def _text(name: str) -> str:
    return (_FILES / name).read_text(encoding="utf-8")


def _verdict(report: Report) -> tuple[str, str]:
    """A tone and a headline."""
    entries = report.devices
    places = {entry.place for entry in entries}
    skipped = {entry.place for entry in entries if entry.is_skipped}
    failed = {entry.place for entry in entries if entry.failures} - skipped
    if failed:
        headline = "Failed" if len(places) == 1 else f"{len(failed)} of {len(places)} failed"
        return "bad", headline + (f", {len(skipped)} skipped" if skipped else "")
    if skipped:
        return (
            "warn",
            "Skipped" if skipped == places else f"{len(skipped)} of {len(places)} skipped",
        )
    checked = all(entry.parity for entry in entries)
    headline = "Passed" if checked else "Parity not checked"
    if any(entry.benchmark and entry.benchmark.flags for entry in entries):
        return "warn", f"{headline}; do not rely on the times"
    return "good" if checked else "plain", headline


def _errors(report: Report) -> list[tuple[str, str, str]]:
    """A tone, a place and a text for each, which an application's models share."""
    found = (
        ("warn" if entry.is_skipped else "bad", entry.place, text)
        for entry in report.devices
        for text in entry.failures
    )
    return list(dict.fromkeys(found))


def _doubts(entry: DeviceReport) -> list[str]:
    doubts = [flag.text for flag in entry.benchmark.flags] if entry.benchmark else []
    if entry.emulated and not entry.benchmark:
        doubts.append("Emulated: this ran under QEMU, and not on the board.")
    if entry.build and entry.build.random_weights:
        doubts.append("Random weights: the model's answers mean nothing.")
    return doubts + (entry.parity.notes if entry.parity else [])


def _charts(entry: DeviceReport) -> list[charts.Chart]:
    found = []
    if timed := entry.benchmark:
        found += [charts.latency_chart(timed)] if timed.runs > 1 else []
        found += [charts.scaling_chart(timed)] if len(timed.sweep) > 1 else []
        found += [charts.time_chart(timed)] if timed.layers else []
    if entry.parity and entry.parity.layers:
        found.append(charts.error_chart(entry.parity))
    if entry.build and entry.build.arena_bytes:
        found.append(charts.arena_chart(entry.build))
    if timed and timed.soak_seconds:
        found += charts.soak_charts(timed, timed.soak_seconds)
    return found
