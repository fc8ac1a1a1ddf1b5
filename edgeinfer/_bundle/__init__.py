"""From a model's name and options to a bundle on disk. `build.py` is the way in."""
