"""Chooses among the builds in a package, which builds.json lists from most to least demanding."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from edgeinfer.core.binding.library import Library


@dataclass(frozen=True)
class Build:
    model: str
    target: str
    library: Library
    weights: Path


def best_build(folder: Path) -> Build:
    listing = json.loads((folder / "builds.json").read_bytes())
    model, wanted = listing["model"], listing["architecture"]
    # A 32-bit Raspberry Pi OS boots a 64-bit kernel.
    here = os.uname().machine if sys.maxsize > 2**32 else "a 32-bit system"
    if here != wanted:
        raise ImportError(
            f"{model} was built for 64-bit Linux on {wanted}, and this Python is for {here}. "
            "Import it on such a board; edgeinfer.load runs the bundle on other machines."
        )
    lacks = []
    for build in listing["builds"]:
        try:
            library = Library(folder / build["library"], build["symbol_prefix"])
        except OSError as error:
            raise ImportError(f"Cannot load the library of {model}: {error}") from error
        feature = library.missing_cpu_feature()
        if not feature:
            return Build(model, build["target"], library, folder / build["weights"])
        lacks.append(f"the feature {feature.decode()}, which the target {build['target']} needs")
    raise ImportError(
        f"{model} cannot run here: this CPU lacks {', and '.join(lacks)}. Build it for this CPU; "
        "`edgeinfer targets` lists the targets."
    )
