"""Devices reached over SSH, through Fabric."""
