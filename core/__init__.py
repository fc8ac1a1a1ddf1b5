"""Errors, progress events and the manifest's schema."""
