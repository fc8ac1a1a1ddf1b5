"""Counts what each engine would do on an Arm board, under QEMU."""
