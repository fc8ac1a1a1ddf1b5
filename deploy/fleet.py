"""Works on many devices at once."""

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

from edgeinfer.deploy.device import Device

# Each deploy holds a reference model in this machine's memory while it checks parity.
AT_ONCE = 8

D = TypeVar("D", bound=Device)


def for_each(devices: Sequence[D], work: Callable[[D], None], *, keep_open: bool = False) -> None:
    """Run `work` for each device, and close it unless `keep_open`. Ctrl-C stops them all.

    `work` deals with the failures that it expects; any other is raised once the rest are done.
    The threads are daemons, unlike a pool's, so that one waiting at a prompt cannot hold up the
    exit. Fabric's ThreadingGroup runs only single commands, and waits for them without a limit.
    """
    waiting: queue.SimpleQueue[D] = queue.SimpleQueue()
    for device in devices:
        waiting.put(device)
    surprises: list[BaseException] = []
    interrupted = threading.Event()

    def serve() -> None:
        while not interrupted.is_set():
            try:
                device = waiting.get_nowait()
            except queue.Empty:
                return
            try:
                with nullcontext() if keep_open else device:
                    work(device)
            except BaseException as error:
                surprises.append(error)

    threads = [threading.Thread(target=serve, daemon=True) for _ in devices[:AT_ONCE]]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except BaseException:
        interrupted.set()
        for device in devices:
            device.close()
        # A moment for them to remove their temporary files.
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(2 / len(threads))
        raise
    if surprises:
        raise surprises[0]
