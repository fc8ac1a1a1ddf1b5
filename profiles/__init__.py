"""Targets as data: one TOML file each, and their loader."""

from edgeinfer.profiles.host import host_architecture, host_features, runs_here
from edgeinfer.profiles.loader import builtin_names, load_profile
from edgeinfer.profiles.schema import Profile

__all__ = [
    "Profile",
    "builtin_names",
    "host_architecture",
    "host_features",
    "load_profile",
    "runs_here",
]
