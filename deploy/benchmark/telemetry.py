"""A board's clock, temperature, throttling and power: one shell command and a pure parser."""

import re
import shlex
from fnmatch import fnmatchcase

from pydantic import BaseModel

# Builtins alone read the files, so that a reading taken during a benchmark barely disturbs it.
_SCRIPT = r"""
show() {
    for file; do
        value=
        { read -r value <"$file"; } 2>/dev/null
        [ -z "$value" ] || printf '%s\t%s\n' "$file" "$value"
    done
}
ask() {
    command -v "$1" >/dev/null 2>&1 || return 0
    "$@" 2>/dev/null </dev/null | while read -r value; do printf '%s\t%s\n' "$1" "$value"; done
}
show sys/class/thermal/thermal_zone*/type sys/class/thermal/thermal_zone*/temp
for policy in sys/devices/system/cpu/cpufreq/policy*; do
    show "$policy/scaling_cur_freq" "$policy/cpuinfo_max_freq" "$policy/scaling_governor"
done
for chip in sys/class/hwmon/hwmon*; do
    show "$chip"/in?_label "$chip"/in?_input "$chip"/curr?_input "$chip"/oc?_event_cnt
done
ask vcgencmd measure_clock arm
ask vcgencmd get_throttled
"""
_SLOW_FACTS = """
show proc/device-tree/model
# GNU's nproc would answer with these.
unset OMP_NUM_THREADS OMP_THREAD_LIMIT
ask nproc
ask nvpmodel -q
"""

# The bits of `vcgencmd get_throttled`; sixteen places up, the same since boot.
_PI_CONDITIONS = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")


class Reading(BaseModel):
    """None where the board has no such sensor."""

    # Since the benchmark began.
    seconds: float = 0.0
    board: str | None = None
    cores: int | None = None
    clock_mhz: float | None = None
    max_clock_mhz: float | None = None
    governor: str | None = None
    power_mode: str | None = None
    temperature_c: float | None = None
    throttling: list[str] | None = None
    throttling_since_boot: list[str] | None = None
    overcurrent_events: int | None = None
    power_w: float | None = None


def telemetry_command(*, brief: bool = False, root: str = "/") -> str:
    """Prints lines of `source<TAB>value` and changes nothing. `brief` skips what cannot vary."""
    return f"cd {shlex.quote(root)}{_SCRIPT}{'' if brief else _SLOW_FACTS}true\n"


class _Lines:
    def __init__(self, output: str) -> None:
        lines = (line.partition("\t") for line in output.replace("\0", "").splitlines())
        self._pairs = [(source, value.strip()) for source, _, value in lines]

    def texts(self, pattern: str) -> list[tuple[str, str]]:
        return [pair for pair in self._pairs if fnmatchcase(pair[0], pattern)]

    def numbers(self, pattern: str) -> dict[str, int]:
        return {s: int(v) for s, v in self.texts(pattern) if re.fullmatch(r"-?[0-9]{1,18}", v)}

    def find(self, pattern: str, expression: str = "(.+)") -> str | None:
        matches = (re.fullmatch(expression, value) for _, value in self.texts(pattern))
        return next((match[1] for match in matches if match), None)


def parse_telemetry(output: str, seconds: float = 0.0) -> Reading:
    """Reads what `telemetry_command` printed. Lines that make no sense are passed over."""
    lines = _Lines(output)
    throttled = lines.find("vcgencmd", "throttled=(0x[0-9a-fA-F]+)")
    events = lines.numbers("*/oc?_event_cnt")
    # The firmware slows a Pi without telling the kernel, so its word comes first.
    firmware_hz = lines.find("vcgencmd", r"frequency\([0-9]+\)=([1-9][0-9]{0,17})")
    return Reading(
        seconds=seconds,
        board=lines.find("*/device-tree/model"),
        cores=next((count for count in lines.numbers("nproc").values() if count > 0), None),
        clock_mhz=int(firmware_hz) / 1e6 if firmware_hz else _mhz(lines, "scaling_cur_freq"),
        max_clock_mhz=_mhz(lines, "cpuinfo_max_freq"),
        governor=lines.find("*/scaling_governor"),
        power_mode=lines.find("nvpmodel", "NV Power Mode: *(.+)"),
        temperature_c=_temperature(lines),
        throttling=_conditions(int(throttled, 16)) if throttled else None,
        throttling_since_boot=_conditions(int(throttled, 16) >> 16) if throttled else None,
        overcurrent_events=sum(events.values()) if events else None,
        power_w=_power(lines),
    )


def _conditions(bits: int) -> list[str]:
    return [name for bit, name in enumerate(_PI_CONDITIONS) if bits >> bit & 1]


def _mhz(lines: _Lines, file: str) -> float | None:
    """That of the fastest cluster: an idle one says nothing about the benchmark."""
    return max((khz / 1000 for khz in lines.numbers(f"*/{file}").values()), default=None)


def _temperature(lines: _Lines) -> float | None:
    """The hottest CPU zone, or the hottest of all where none is called so."""
    # Jetson zones that are powered down read -256 °C.
    zones = {s: n / 1000 for s, n in lines.numbers("*/thermal_zone*/temp").items() if n > -100_000}
    cpu = [
        degrees
        for source, degrees in zones.items()
        if lines.find(source.removesuffix("temp") + "type", "(?i).*(cpu|x86_pkg).*")
    ]
    return max(cpu or zones.values(), default=None)


def _power(lines: _Lines) -> float | None:
    for source, label in lines.texts("*/in?_label"):
        if label == "VDD_IN":
            chip, channel = source[: -len("in?_label")], source[-len("?_label")]
            millivolts = lines.numbers(f"{chip}in{channel}_input").values()
            milliamps = lines.numbers(f"{chip}curr{channel}_input").values()
            return next((mv * ma / 1e6 for mv in millivolts for ma in milliamps), None)
    return None
