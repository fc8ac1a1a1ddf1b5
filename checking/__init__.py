"""Judges a bundle's results: the references, parity with them, and accuracy loss."""
