"""Telemetry as people read it, the same on the terminal and in the report."""

from collections.abc import Sequence

from edgeinfer.deploy.benchmark.result import Telemetry
from edgeinfer.deploy.benchmark.telemetry import Reading


def telemetry_rows(telemetry: Telemetry) -> list[tuple[str, ...]]:
    """For each sensor that the board has: its name, and its readings before, during and after."""
    times = ([telemetry.before], telemetry.during, [telemetry.after])
    rows = []
    for title, field, unit in (
        ("Clock", "clock_mhz", "MHz"),
        ("Temperature", "temperature_c", "°C"),
        ("Power", "power_w", "W"),
        ("Governor", "governor", ""),
        ("Power mode", "power_mode", ""),
        ("Throttling", "throttling", ""),
        ("Throttling since boot", "throttling_since_boot", ""),
        ("Over-current events", "overcurrent_events", ""),
    ):
        cells = [_span(readings, field, unit) for readings in times]
        if any(cells):
            rows.append((title, *(cell or "-" for cell in cells)))
    return rows


def _span(readings: Sequence[Reading], field: str, unit: str) -> str:
    values = [value for each in readings if (value := getattr(each, field)) is not None]
    if not values:
        return ""
    if isinstance(values[0], str | list):
        words = [word for v in values for word in ([v] if isinstance(v, str) else v)]
        return ", ".join(dict.fromkeys(words)) or "none"
    ends = dict.fromkeys(f"{round(value, 1):g}" for value in (min(values), max(values)))
    return f"{' to '.join(ends)} {unit}".strip()
