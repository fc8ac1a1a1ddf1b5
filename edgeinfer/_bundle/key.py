"""Tells a stale bundle, without loading the model."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata, resources
from pathlib import Path

from edgeinfer._bundle.files import file_hash, file_hashes, file_names
from edgeinfer._bundle.request import BuildRequest
from edgeinfer._data.folders import samples_digest
from edgeinfer.generator.frontend.builtin import builtin_key

_PACKAGES_THAT_SHAPE_A_BUNDLE = ("checking", "core", "generator", "kernels", "toolchains")


def version() -> str:
    return metadata.version("edgeinfer")


def build_key(request: BuildRequest, external_data: Sequence[str]) -> str:
    """Over all that goes into a bundle.

    `external_data` may come from an earlier build: if the model now names other files, then its
    own bytes have changed, and the key with them.
    """
    source = request.source
    model: object
    if isinstance(source, Path):
        model = file_hashes(source.parent, [source.name, *external_data])
    else:
        model = builtin_key(
            source, weights=request.options.weights, random_seed=request.random_seed
        )
    return _digest(
        request.name,
        model,
        request.profile.model_dump(),
        request.recorded_options(),
        request.plan_options().tuning,
        sorted(request.plan_options().keep_float),
        request.labels(),
        [
            Path(file).is_file() and file_hash(Path(file))
            for file in request.options.values.values()
            if isinstance(file, str)
        ],
        # For an 8-bit input, a value that is stated differs from the same one by default.
        (table := request.options.preprocessing) and sorted(table.model_fields_set),
        request.options.calibration and samples_digest(request.options.calibration),
        _compiler_choice(request),
        version(),
        # Installs from Git differ while their version does not.
        [_package_hash(name) for name in _PACKAGES_THAT_SHAPE_A_BUNDLE],
    )


def code_key(request: BuildRequest, sources: Mapping[str, str]) -> str:
    """Over all that goes into bin/ and lib/. `sources` are the hashes of the files compiled."""
    return _digest(
        sources,
        request.profile.architecture,
        request.options.debug,
        request.is_loadable,
        _compiler_choice(request),
        _package_hash("toolchains"),
    )


def _compiler_choice(request: BuildRequest) -> object:
    recorded, file = request.recorded_options(), request.options.toolchain_file
    content = file_hash(file) if file and file.is_file() else None
    return recorded["compiler"], recorded["sysroot"], recorded["toolchain_file"], content


@cache
def _package_hash(name: str) -> str:
    folder = Path(str(resources.files(f"edgeinfer.{name}")))
    names = [name for name in file_names(folder) if "__pycache__" not in name]
    return _digest({name: file_hash(folder / name) for name in names})


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
