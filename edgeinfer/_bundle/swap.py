"""Replaces a bundle in one step, so that it is always whole: the old one or the new.

No file of the old bundle is ever written to, which keeps a program that has one mapped safe.
"""

import ctypes
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgeinfer.core.progress import Progress

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@contextmanager
def exclusive(bundle: Path, progress: Progress) -> Iterator[None]:
    """Wait for other builds of this bundle, and clear up after one that was killed."""
    bundle.parent.mkdir(parents=True, exist_ok=True)
    path = _beside(bundle, "lock")
    while True:
        with path.open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                with progress.step(f"Waiting for another build of {bundle}"):
                    fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_still_at(lock.fileno(), path):
                continue  # The last holder removed it on leaving.
            try:
                _clear_up(bundle)
                yield
            finally:
                _clear_up(bundle)
                path.unlink()
            return


def new_draft(bundle: Path) -> Path:
    """An empty folder on the bundle's file system. `exclusive` removes what is left of it."""
    draft = _beside(bundle, "new")
    draft.mkdir()
    return draft


def publish(draft: Path, bundle: Path) -> None:
    if not bundle.exists():
        draft.rename(bundle)
        return
    shutil.copymode(bundle, draft)
    if not _exchange(draft, bundle):
        # NFS and some others cannot exchange. `_clear_up` mends a kill between these two.
        bundle.rename(_beside(bundle, "old"))
        draft.rename(bundle)


def _exchange(first: Path, second: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    names = (_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second))
    return rename is not None and rename(*names, _RENAME_EXCHANGE) == 0


def _clear_up(bundle: Path) -> None:
    old = _beside(bundle, "old")
    if old.exists() and not bundle.exists():
        old.rename(bundle)
    for leftover in (old, _beside(bundle, "new")):
        shutil.rmtree(leftover, ignore_errors=True)


def _is_still_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _beside(bundle: Path, role: str) -> Path:
    return bundle.with_name(f".{bundle.name}.edgeinfer-{role}")
