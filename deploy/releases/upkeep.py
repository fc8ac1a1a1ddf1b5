"""Looks after whole releases: labels them, checks them and removes old ones."""

from collections.abc import Sequence
from shlex import join, quote

from edgeinfer.deploy.releases import store
from edgeinfer.deploy.releases.contents import RECORD_NAME, Item
from edgeinfer.deploy.releases.history import Record, read_history
from edgeinfer.deploy.releases.layout import ModelDirectory

# A record holds no sizes, so the time for hashing is that of a release this large.
_LARGE_RELEASE_BYTES = 2_000_000_000


def write_record(directory: ModelDirectory, root: str, record: Record) -> None:
    # Through cat, which says why a write failed.
    script = f'printf \'%s\\n\' "$record" | cat >"$root"/{RECORD_NAME}'
    text = record.model_dump_json(indent=1)
    directory.change(script, f"write {RECORD_NAME}", timeout=60, root=root, record=text)


def is_made_of(directory: ModelDirectory, release: str, items: Sequence[Item]) -> bool:
    """Whether each file of the release is the very one that the store holds."""
    lines = [
        f"[ objects/{item.object_name} -ef {quote(f'releases/{release}/{item.path}')} ] || echo no"
        for item in items
    ]
    return not directory.change("\n".join(lines), f"check release {release}", timeout=60)


def damaged_files(directory: ModelDirectory, release: str, record: Record) -> list[str]:
    paths = [quote(f"releases/{release}/{path}") for path in record.files]
    script = "\n".join(f"sha256sum 2>/dev/null <{path} || echo missing" for path in paths)
    timeout = store.hashing_seconds(_LARGE_RELEASE_BYTES)
    lines = directory.change(script, f"check release {release}", timeout=timeout).splitlines()
    found = dict(zip(record.files, (line.partition(" ")[0] for line in lines), strict=False))
    return [path for path, digest in record.files.items() if found.get(path) != digest]


def prune(directory: ModelDirectory, keep: int) -> None:
    if surplus := read_history(directory).surplus(keep):
        # Moved first, so that a release is never seen half removed.
        paths = [f"releases/{name}" for name in surplus]
        script = f"{join(['mv', *paths, 'work'])}\ncd work\n{join(['rm', '-rf', *surplus])}"
        directory.change(script, "remove old releases", timeout=120)
    store.collect_garbage(directory, keep=())
