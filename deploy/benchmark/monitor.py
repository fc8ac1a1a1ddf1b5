"""Takes telemetry readings on a device while it is being timed."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from edgeinfer.core.errors import DeviceError
from edgeinfer.deploy.benchmark.telemetry import Reading, parse_telemetry, telemetry_command
from edgeinfer.deploy.device import Device

_READING_SECONDS = 30
# Long enough for a clock and a power sensor to follow the load.
_SETTLING_SECONDS = 0.7


class Monitor:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._began = time.monotonic()

    def read(self, *, brief: bool = False) -> Reading:
        seconds = round(time.monotonic() - self._began, 2)
        if self._device.emulator:
            return Reading(seconds=seconds)  # The host's sensors would pass for the board's.
        result = self._device.run(telemetry_command(brief=brief), timeout=_READING_SECONDS)
        return parse_telemetry(result.stdout, seconds)

    @contextmanager
    def watching(self, interval_seconds: float) -> Iterator[list[Reading]]:
        """Yields a list that grows by one reading each interval."""
        readings: list[Reading] = []
        ended = threading.Event()

        def watch() -> None:
            pause = _SETTLING_SECONDS
            while not ended.wait(pause):
                try:
                    reading = self.read(brief=True)
                except DeviceError:
                    return  # If the device has gone, the timed run says so.
                if not ended.is_set():
                    readings.append(reading)
                pause = interval_seconds

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield readings
        finally:
            ended.set()
        watcher.join()
