"""Finds the hand-written C++ that a bundle needs."""

import re
from collections.abc import Iterable
from importlib import resources

# The bundle has its own.
_CONFIG = "ei/config.h"
_INCLUDE = re.compile(r'^\s*#\s*include "((?:ei|runner)/[^"]+)"', re.MULTILINE)


def kernel_files(roots: Iterable[str]) -> dict[str, str]:
    """The text, by path, of `roots`, of all that they include, and of each header's own .cpp."""
    library = resources.files("edgeinfer.kernels")
    files: dict[str, str] = {}
    wanted = list(roots)
    while wanted:
        path = wanted.pop()
        if path in files or path == _CONFIG:
            continue
        files[path] = kernel_text(path)
        wanted += included_by(files[path])
        sibling = path.removesuffix(".h") + ".cpp"
        if (library / sibling).is_file():
            wanted.append(sibling)
    return dict(sorted(files.items()))


def kernel_text(path: str) -> str:
    return (resources.files("edgeinfer.kernels") / path).read_text(encoding="utf-8")


def included_by(text: str) -> list[str]:
    return _INCLUDE.findall(text)
