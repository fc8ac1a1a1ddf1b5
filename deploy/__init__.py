"""Devices, releases, benchmarks and reports."""
