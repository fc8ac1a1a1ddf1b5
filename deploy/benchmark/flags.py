"""The reasons not to believe a benchmark."""

from edgeinfer.deploy.benchmark.result import Flag, Telemetry, Timing

# The interquartile range, and p90's distance from the median, as shares of the median.
_NOISY_SPREAD = 0.10
_NOISY_TAIL = 0.25
ENOUGH_RUNS = 5
_SLOWED_CLOCK = 0.9


def find_flags(timing: Timing, telemetry: Telemetry, emulated: bool) -> list[Flag]:
    if emulated:
        text = "Emulated: these are QEMU's times, and say nothing about the board's speed."
        return [Flag(kind="emulated", text=text)]
    flags = []
    if causes := throttling(telemetry):
        text = f"Throttled: {', '.join(causes)}. Check the power supply and the cooling."
        flags.append(Flag(kind="throttled", text=text))
    if telemetry.before.governor == "powersave" and _stayed_slow(telemetry):
        text = "The powersave governor held the clock down; the board can go faster."
        flags.append(Flag(kind="governor", text=text))
    if noise := _noise(timing):
        flags.append(Flag(kind="noisy", text=f"Noisy: {noise}"))
    return flags


def throttling(telemetry: Telemetry) -> list[str]:
    before, after = telemetry.before, telemetry.after
    readings = (before, *telemetry.during, after)
    causes = [cause for each in readings for cause in each.throttling or ()]
    # These bits stay set, so they catch what fell between two readings.
    earlier = before.throttling_since_boot or ()
    causes += [cause for cause in after.throttling_since_boot or () if cause not in earlier]
    if before.overcurrent_events is not None and (
        (events := (after.overcurrent_events or 0) - before.overcurrent_events) > 0
    ):
        causes.append(f"{events} over-current events")
    clocks = [each.clock_mhz for each in telemetry.during if each.clock_mhz]
    # One low reading may have fallen between two runs, when the board was idle.
    slow = [mhz for i, mhz in enumerate(clocks) if mhz < _SLOWED_CLOCK * max(clocks[: i + 1])]
    if len(slow) > 1:
        causes.append(f"the clock fell from {max(clocks):.0f} to {min(slow):.0f} MHz")
    return list(dict.fromkeys(causes))


def _stayed_slow(telemetry: Telemetry) -> bool:
    """Intel's governor of that name does raise the clock under load."""
    readings = telemetry.during or [telemetry.after]
    fastest = max(each.clock_mhz or 0 for each in readings)
    return 0 < fastest < _SLOWED_CLOCK * (telemetry.before.max_clock_mhz or 0)


def _noise(timing: Timing) -> str:
    latency = timing.latency_ms
    if timing.runs < ENOUGH_RUNS:
        return f"with fewer than {ENOUGH_RUNS} runs, the spread is unknown. Raise --runs."
    if (
        latency.spread > _NOISY_SPREAD * latency.median
        or latency.p90 > (1 + _NOISY_TAIL) * latency.median
    ):
        return (
            f"the middle half of the runs spans {latency.spread / latency.median:.0%} of the "
            f"median, and p90 is {latency.p90 / latency.median - 1:.0%} above it. "
            "Stop other work on the device."
        )
    return ""
