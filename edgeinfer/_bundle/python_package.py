"""The package that --python adds to a bundle. docs/formats.md lists its files."""

import json
import keyword
import re
import sys
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from edgeinfer._bundle.files import link_or_copy, loadable_library
from edgeinfer.core.errors import UsageError
from edgeinfer.core.manifest import Manifest
from edgeinfer.generator.emit.identity import short_prefix

LISTING = "builds.json"
_FORMAT_VERSION = 1
_OWN_IMPORT = re.compile(r"\bfrom edgeinfer\.core\.((?:binding\.)?)(\w+) import")
# Besides today's standard library: what Python 3.8 had, and what the package imports.
_TAKEN = frozenset({"binhex", "formatter", "numpy", "parser", "symbol", "test"})


def package_name(model: str) -> str:
    name = short_prefix(model)
    if keyword.iskeyword(name) or name in sys.stdlib_module_names | _TAKEN:
        raise UsageError(
            f"A Python package cannot be named {name}, which Python or NumPy uses. Rename the "
            "model's file, or give it another name as [models.NAME] in edgeinfer.toml."
        )
    return name


def write_python_package(bundle: Path, manifest: Manifest) -> None:
    """It has links to the bundle's library and weights, so that a copy of the folder is whole."""
    folder = bundle / "python" / package_name(manifest.model)
    folder.mkdir(parents=True)
    for name, text in (_modules() | {"py.typed": "", LISTING: listing([manifest])}).items():
        (folder / name).write_text(text, encoding="utf-8")
    build = _build(manifest)
    link_or_copy(loadable_library(bundle, manifest), folder / build["library"])
    link_or_copy(bundle / "weights.bin", folder / build["weights"])


def listing(manifests: Sequence[Manifest]) -> str:
    """Of one model's builds, in the order in which an import tries them."""
    document = {
        "format_version": _FORMAT_VERSION,
        "model": manifests[0].model,
        "architecture": manifests[0].target.architecture,
        "builds": [_build(manifest) for manifest in manifests],
    }
    return json.dumps(document, indent=1) + "\n"


def _build(manifest: Manifest) -> dict[str, str]:
    prefix = manifest.symbol_prefix
    return {
        "target": manifest.target.name,
        "symbol_prefix": prefix,
        "library": f"lib{prefix}.so",
        "weights": f"{prefix}.bin",
    }


def _modules() -> dict[str, str]:
    """core/binding/package.py, and all that it imports, each under a private name."""
    core = resources.files("edgeinfer.core")
    texts: dict[str, str] = {}
    wanted = [("__init__.py", "binding/package.py")]
    while wanted:
        name, source = wanted.pop()
        if name not in texts:
            text = (core / source).read_text(encoding="utf-8")
            texts[name] = _OWN_IMPORT.sub(r"from ._\2 import", text)
            wanted += [
                (f"_{module}.py", f"{folder.replace('.', '/')}{module}.py")
                for folder, module in _OWN_IMPORT.findall(text)
            ]
    return texts
