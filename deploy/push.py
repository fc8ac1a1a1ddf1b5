"""The steps that bring a tree of files to a device, without changing what is in service."""

import secrets
from collections.abc import Sequence
from functools import partial

from edgeinfer.core.figures import size_text
from edgeinfer.core.manifest import Manifest
from edgeinfer.core.progress import Advance, Progress
from edgeinfer.deploy.preflight import require_disk_space
from edgeinfer.deploy.releases import store
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.layout import ModelDirectory
from edgeinfer.deploy.steps import Step


class Push:
    """Making one changes nothing. The tree stays for as long as the caller holds the lock."""

    def __init__(
        self,
        directory: ModelDirectory,
        items: Sequence[Item],
        manifests: Sequence[Manifest],
        progress: Progress,
    ) -> None:
        self._directory, self._items = directory, items
        self._manifests, self._progress = manifests, progress
        with progress.step(f"Checking what {directory.device.name} already has"):
            self.transfers = store.survey(directory, items)
        place = f"{directory.path}/work/{directory.device.token}-{secrets.token_hex(3)}"
        # The tree, and scratch space.
        self.root, self.work = f"{place}-bundle", f"{place}-scratch"
        # Bytes, by path within the tree.
        self.sent: dict[str, int] = {}

    def steps(self) -> list[Step]:
        directory, items = self._directory, self._items
        needed = sum(transfer.remaining for transfer in self.transfers)
        return [
            Step("remove unused files", lambda _: store.collect_garbage(directory, keep=items)),
            Step(
                "check the disk space",
                lambda _: require_disk_space(directory.device, needed, self._manifests),
                is_read_only=True,
            ),
            *(
                Step(
                    f"send {each.item.path} ({size_text(each.remaining)}"
                    + (" more)" if each.offset else ")"),
                    partial(self._send, each),
                    total_bytes=each.item.size,
                )
                for each in self.transfers
            ),
            Step("stage the files", lambda _: store.link(directory, items, self.root, self.work)),
        ]

    def _send(self, transfer: store.Transfer, advance: Advance) -> None:
        advance(transfer.offset)
        sent = store.send(self._directory, transfer, advance, self._progress)
        self.sent[transfer.item.path] = sent
