"""A bundle that Python calls on NumPy arrays."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from edgeinfer.core.binding.model import BaseModel, Engine

if TYPE_CHECKING:
    from edgeinfer.core.manifest import Manifest


class Model(BaseModel):
    """Calls from several threads take turns. It keeps the weights that it was loaded with."""

    emulated: bool

    def __init__(self, bundle: str | os.PathLike[str], *, threads: int | None = None) -> None:
        from edgeinfer._served_model import RunnerEngine
        from edgeinfer.core.manifest import read_manifest
        from edgeinfer.profiles.host import runs_here

        manifest = read_manifest(Path(bundle))
        self.emulated = not runs_here(manifest.target.architecture, manifest.target.cpu_features)
        engine = None if self.emulated else _in_this_process(Path(bundle), manifest, threads)
        super().__init__(
            engine or RunnerEngine(Path(bundle), manifest, threads),
            manifest.model,
            manifest.inputs,
            manifest.outputs,
            manifest.labels,
            manifest.task,
        )


def load(bundle: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """Load a bundle on this machine: directly where its CPU can, else under QEMU."""
    return Model(bundle, threads=threads)


def _in_this_process(bundle: Path, manifest: "Manifest", threads: int | None) -> Engine | None:
    from edgeinfer._bundle.files import loadable_library, loads_safely
    from edgeinfer.core.binding.engine import NativeEngine
    from edgeinfer.core.binding.library import Library

    path = loadable_library(bundle, manifest)
    if not (path.is_file() and loads_safely(manifest.options)):
        return None
    with tempfile.TemporaryDirectory(prefix="edgeinfer-") as folder:
        # The loader knows a library by its path, and so would give the one from before a rebuild.
        link = Path(folder, path.name)
        link.symlink_to(path.absolute())
        library = Library(link, manifest.symbol_prefix)
    return NativeEngine(library, manifest.model, bundle / "weights.bin", threads)
