"""edgeinfer.toml: a module for each kind of table, and `file.py`, which finds and reads it."""

from edgeinfer._settings.file import FILE_NAME, Settings, find_settings, read_settings

__all__ = ["FILE_NAME", "Settings", "find_settings", "read_settings"]
