"""Looks after whole releases: labels them, checks them and removes old ones."""

from collections.abc import Sequence
from shlex import quote

from edgeinfer.deploy.releases import store
from edgeinfer.deploy.releases.contents import RECORD_NAME, Item
from edgeinfer.deploy.releases.history import Record
from edgeinfer.deploy.releases.hooks import Hooks
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.releases.switch import RECOVER_SCRIPT

# A record holds no sizes, so the time for hashing is that of a release this large.
_LARGE_RELEASE_BYTES = 2_000_000_000
# A rollback takes about half of these.
_RESERVED_INODES = 16

_TIDY = """
for file in commands/*; do
  name=${file##*/}
  [ -d "releases/${name%%.*}" ] || rm -f "$file"
done
mkdir -p reserve
for number in $numbers; do create reserve/$number; done
"""


def write_record(directory: ModelDirectory, root: str, record: Record) -> None:
    directory.write({f"{root}/{RECORD_NAME}": record.model_dump_json(indent=1)})


def write_hooks(directory: ModelDirectory, releases: Sequence[str], hooks: Hooks) -> None:
    """They lie beside the releases, whose own files never change."""
    texts: dict[str, str | None] = {"recover": RECOVER_SCRIPT}
    for release in releases:
        texts[f"commands/{release}.json"] = hooks.model_dump_json(indent=1)
        texts[f"commands/{release}.sh"] = hooks.service
    directory.write(texts)


def is_made_of(directory: ModelDirectory, release: str, items: Sequence[Item]) -> bool:
    """Whether each file of the release is the very one that the store holds. Changes nothing."""
    lines = ['cd "$home" || exit'] + [
        f"[ objects/{item.object_name} -ef {quote(f'releases/{release}/{item.path}')} ] || echo no"
        for item in items
    ]
    script = directory.script("\n".join(lines))
    return not directory.device.check(script, f"check release {release}")


def damaged_files(directory: ModelDirectory, release: str, record: Record) -> list[str]:
    paths = [quote(f"releases/{release}/{path}") for path in record.files]
    script = "\n".join(f"sha256sum 2>/dev/null <{path} || echo missing" for path in paths)
    timeout = store.hashing_seconds(_LARGE_RELEASE_BYTES)
    lines = directory.change(script, f"check release {release}", timeout=timeout).splitlines()
    found = dict(zip(record.files, (line.partition(" ")[0] for line in lines), strict=False))
    return [path for path, digest in record.files.items() if found.get(path) != digest]


def remove_release(directory: ModelDirectory, release: str) -> None:
    # Moved first, so that a release is never seen half removed.
    script = 'mv "releases/$name" work\nrm -rf "work/$name"'
    directory.change(script, f"remove release {release}", timeout=120, name=release)


def tidy(directory: ModelDirectory) -> None:
    """Remove the files that no release has, and fill the reserve of inodes."""
    store.collect_garbage(directory, keep=())
    numbers = " ".join(map(str, range(_RESERVED_INODES)))
    directory.change(_TIDY, "clean up", timeout=60, numbers=numbers)
