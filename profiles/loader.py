"""Turns a target's name or a profile file into a Profile."""

import re
import tomllib
from collections.abc import Set
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from edgeinfer.core.errors import UsageError
from edgeinfer.core.files import read_toml
from edgeinfer.core.suggestions import suggest
from edgeinfer.core.validation import describe_problems
from edgeinfer.profiles.host import host_architecture, host_cpu_parts, host_features
from edgeinfer.profiles.schema import FORMAT_VERSION, Profile

_BUILTIN = resources.files("edgeinfer.profiles")


class _ProfileFile(Profile):
    """The keys that a file may have, to suggest after a misspelt one."""

    extends: str


def builtin_names() -> list[str]:
    files = (entry.name for entry in _BUILTIN.iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


def load_profile(target: str) -> Profile:
    """`target` is a built-in name, `native`, or a file's path."""
    if target == "native":
        return best_profile(host_architecture(), host_features(), host_cpu_parts())
    if target in builtin_names():
        return _validate(_builtin_fields(target), target)
    path = Path(target).expanduser()
    if path.suffix != ".toml" and not path.is_file():
        raise UsageError(f"Unknown target {target!r}. {_hint(target, ['native'])}")
    fields = read_toml(path, FORMAT_VERSION, "the profile")
    name = "-".join(re.findall(r"[A-Za-z0-9]+", path.stem)) or "custom"
    return _validate(_extended({"name": name} | fields, str(path)), str(path))


def best_profile(architecture: str, features: Set[str], cpu_parts: Set[int]) -> Profile:
    """The built-in profile that gets the most from a CPU with these kinds of core."""
    fitting = [
        profile
        for profile in map(load_profile, builtin_names())
        if profile.architecture == architecture and features >= set(profile.cpu_features)
    ]
    if not fitting:
        raise UsageError(f"No built-in target runs on {architecture}. Name one with --target.")

    def merit(profile: Profile) -> tuple[int, ...]:
        # An unknown core that has a board's features is likely of that board's generation.
        parts = set(profile.cpu_parts)
        vectorised = profile.isa != "portable"
        rate = profile.lanes * profile.flop_per_cycle
        return (
            bool(parts) and parts == cpu_parts,
            # Beside any other kind, in-order cores are the little ones, which go unused.
            not profile.is_in_order,
            bool(parts) and parts <= cpu_parts,
            vectorised,
            rate,
            not parts,
            profile.l2_kib,
            -len(parts),
            len(profile.cpu_features),
        )

    return max(fitting, key=merit)


def _builtin_fields(name: str) -> dict[str, Any]:
    fields = tomllib.loads((_BUILTIN / f"{name}.toml").read_text(encoding="utf-8"))
    return _extended({"name": name} | fields, name)


def _extended(fields: dict[str, Any], source: str) -> dict[str, Any]:
    parent = fields.pop("extends", None)
    if parent is None:
        return fields
    if parent not in builtin_names():
        raise UsageError(f"{source} extends the unknown target {parent!r}. {_hint(parent, [])}")
    return _builtin_fields(parent) | fields


def _hint(typed: object, also: list[str]) -> str:
    return suggest(str(typed), builtin_names() + also, "Targets")


def _validate(fields: dict[str, Any], source: str) -> Profile:
    if fields.get("architecture") == "host":
        fields["architecture"] = host_architecture()
    try:
        return Profile.model_validate(fields)
    except ValidationError as error:
        problems = describe_problems(error, _ProfileFile)
        raise UsageError(f"The profile {source} is not valid:\n{problems}") from error
