"""Lowers graph nodes to the kernels of ei/ops. `load_all` registers the lowerings."""

import importlib
import pkgutil


def load_all() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
