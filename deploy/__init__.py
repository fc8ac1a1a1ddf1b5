"""Devices, releases, parity, benchmarks and reports."""
