"""Devices reached over SSH, through Fabric or the system's ssh."""
