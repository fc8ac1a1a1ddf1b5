"""A wheel of the bundles' Python packages. docs/board-python.md describes it."""

import base64
import hashlib
import io
import re
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from edgeinfer._bundle.key import version as edgeinfer_version
from edgeinfer._bundle.python_package import LISTING, listing, package_name
from edgeinfer._package.request import Bundle, PackageRequest
from edgeinfer._package.verification import verify
from edgeinfer.core.errors import UsageError
from edgeinfer.core.progress import Progress
from edgeinfer.deploy.releases.contents import Item
from edgeinfer.deploy.releases.elf import glibc_needs

_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,118}[A-Za-z0-9])?")
_MANYLINUX_2014 = (2, 17)
_DATE = (2000, 1, 1, 0, 0, 0)

_Content = Path | str


def write_package(request: PackageRequest, progress: Progress) -> Path:
    name, version = _name(request), _version(request)
    architecture, targets = request.architecture(), request.targets()
    ranked = sorted(request.bundles, key=lambda each: targets.index(each.manifest.target.name))
    files: dict[str, _Content] = {}
    for model in dict.fromkeys(each.manifest.model for each in request.bundles):
        _add_model(files, [each for each in ranked if each.manifest.model == model])
    platforms = _platforms(files, architecture)
    for bundle in request.bundles:
        verify(bundle, request.settings, progress)

    stem = f"{re.sub(r'[-_.]+', '_', name).lower()}-{version}"
    files[f"{stem}.dist-info/METADATA"] = _headers(
        ("Metadata-Version", "2.1"),
        ("Name", name),
        ("Version", version),
        ("Summary", "Neural networks compiled by edgeinfer"),
        ("Requires-Python", ">=3.8"),
        # So old that pip is content with the system's own, which picamera2 is built for.
        ("Requires-Dist", "numpy>=1.17"),
    )
    files[f"{stem}.dist-info/WHEEL"] = _headers(
        ("Wheel-Version", "1.0"),
        ("Generator", f"edgeinfer {edgeinfer_version()}"),
        ("Root-Is-Purelib", "false"),
        *(("Tag", f"py3-none-{platform}") for platform in platforms),
    )
    path = request.output / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with request.writing(path, progress) as draft, progress.step(f"Writing {path.name}"):
        _write_archive(draft, files, f"{stem}.dist-info/RECORD")
    return path


def _name(request: PackageRequest) -> str:
    name = request.default_name() if request.name is None else request.name
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"A wheel cannot be named {name!r}. Give --name up to 120 letters, digits and the "
            "signs . _ and -, with a letter or a digit at each end."
        )
    return name


def _version(request: PackageRequest) -> str:
    typed = request.dated_version() if request.version is None else request.version
    try:
        return str(Version(typed if len(typed) <= 100 else ""))
    except InvalidVersion as error:
        raise UsageError(
            f"{typed!r} is not a version that pip takes. Give --version one such as 1.4 or 2.0rc1."
        ) from error


def _add_model(files: dict[str, _Content], bundles: Sequence[Bundle]) -> None:
    """Its builds share one package, in which each has a library and weights of its own."""
    package = package_name(bundles[0].manifest.model)
    if f"{package}/{LISTING}" in files:
        raise UsageError(
            f"Two of the models are both named {package} in Python. Give one another name as "
            "[models.NAME] in edgeinfer.toml."
        )
    digests: dict[str, str] = {}
    for bundle in bundles:
        own = {n: d for n, d in bundle.manifest.files.items() if n.startswith(f"python/{package}/")}
        if not own:
            raise UsageError(f"{bundle.path} has no Python package. Build it again with --python.")
        for name, digest in own.items():
            if digests.setdefault(name, digest) != digest and not name.endswith(LISTING):
                raise UsageError(
                    f"{bundles[0].path} and {bundle.path} differ in {name}, as when two versions "
                    "of edgeinfer built them. Build both again."
                )
            files[name.removeprefix("python/")] = bundle.path / name
    files[f"{package}/{LISTING}"] = listing([bundle.manifest for bundle in bundles])


def _platforms(files: Mapping[str, _Content], architecture: str) -> list[str]:
    libraries = [
        Item.of(name, content, is_executable=False)
        for name, content in files.items()
        if isinstance(content, Path) and name.endswith(".so")
    ]
    needs = glibc_needs(libraries)
    if len(needs) < len(libraries):  # They are for another C library, such as musl.
        return [f"linux_{architecture}"]
    major, minor = max(_MANYLINUX_2014, *needs.values())[:2]
    platforms = [f"manylinux_{major}_{minor}_{architecture}"]
    # JetPack 5 has pip 20.0, which knows only the older name.
    return [f"manylinux2014_{architecture}"] * ((major, minor) == _MANYLINUX_2014) + platforms


def _headers(*fields: tuple[str, str]) -> str:
    return "".join(f"{key}: {value}\n" for key, value in fields)


def _write_archive(path: Path, files: Mapping[str, _Content], record: str) -> None:
    """The same files always give the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        lines = [_add_member(archive, name, content) for name, content in files.items()]
        _add_member(archive, record, "".join([*lines, f"{record},,\n"]))


def _add_member(archive: zipfile.ZipFile, name: str, content: _Content) -> str:
    """Returns its line of RECORD."""
    info = zipfile.ZipInfo(name, _DATE)
    info.compress_type, info.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content.encode()) as data:
        digest = hashlib.file_digest(data, "sha256").digest()
        info.file_size = data.seek(0, io.SEEK_END)
        data.seek(0)
        with archive.open(info, "w") as member:
            shutil.copyfileobj(data, member)
    return (
        f"{name},sha256={base64.urlsafe_b64encode(digest).decode().rstrip('=')},{info.file_size}\n"
    )
