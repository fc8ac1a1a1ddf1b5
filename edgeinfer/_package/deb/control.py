"""A Debian package's name, version and control file."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from edgeinfer._package.request import Bundle, PackageRequest
from edgeinfer.core.errors import UsageError
from edgeinfer.core.text import encodable
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.elf import glibc_needs

_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}
# The lengths keep the file's name within what a file system takes.
_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]{1,119}")
_VERSION = re.compile(r"(?:[0-9]{1,9}:)?[0-9][A-Za-z0-9.+~-]{0,99}(?<!-)")


@dataclass(frozen=True)
class Identity:
    name: str
    version: str
    architecture: str

    @classmethod
    def of(cls, request: PackageRequest) -> Self:
        return cls(_name(request), _version(request), _ARCHITECTURES[request.architecture()])

    @property
    def file_name(self) -> str:
        """Debian leaves the epoch out."""
        return f"{self.name}_{self.version.rpartition(':')[2]}_{self.architecture}.deb"


def control_text(identity: Identity, bundles: Sequence[Bundle], items: Sequence[Item]) -> str:
    manifests = [bundle.manifest for bundle in bundles]
    # A program that was linked with one structure depends on it, so that apt holds others back.
    structures = {f"{identity.name}-structure-{each.structure_hash[:12]}" for each in manifests}
    models = ", ".join(dict.fromkeys(each.model for each in manifests))
    # The runner is static, so only a shared library needs one.
    glibc = max(glibc_needs(items).values(), default=())
    fields = {
        "Package": identity.name,
        "Version": identity.version,
        "Architecture": identity.architecture,
        "Maintainer": _maintainer(),
        "Installed-Size": str(sum(math.ceil(item.size / 1024) for item in items)),
        "Depends": f"libc6 (>= {'.'.join(map(str, glibc))})" if glibc else "",
        "Provides": ", ".join(sorted(structures)),
        "Section": "misc",
        "Priority": "optional",
        "Description": f"{models}, compiled by edgeinfer",
    }
    description = [
        "Installation runs each model, and fails unless it gives the verified outputs.",
        ".",
        *(f"* {each.model} for {each.target.name}, in {each.precision}" for each in manifests),
    ]
    lines = [f"{key}: {_one_line(value)}" for key, value in fields.items() if value]
    return "\n".join([*lines, *(f" {_one_line(line)}" for line in description), ""])


def _name(request: PackageRequest) -> str:
    name = request.default_name() if request.name is None else request.name
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"A Debian package cannot be named {name!r}. Give --name 2 to 120 lower-case letters, "
            "digits and the signs + - and ., starting with a letter or a digit."
        )
    return name


def _version(request: PackageRequest) -> str:
    if request.version is None:
        return request.dated_version()
    if not _VERSION.fullmatch(request.version):
        raise UsageError(
            f"{request.version!r} is not a Debian version. Give --version one such as 1.4 or "
            "2.0~rc1-3: a digit, then letters, digits and the signs . + ~ and -."
        )
    return request.version


def _maintainer() -> str:
    """From the variables that Debian's own tools read. DEBEMAIL may hold a name too."""
    name, _, address = (os.environ.get("DEBEMAIL") or "root@localhost").rpartition("<")
    return f"{os.environ.get('DEBFULLNAME') or name or 'Unknown'} <{address.rstrip('> ')}>"


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in encodable(text)).split())
