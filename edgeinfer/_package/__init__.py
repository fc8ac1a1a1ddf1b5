"""Wraps bundles for a package manager. Each format has a module with `write_package`."""
