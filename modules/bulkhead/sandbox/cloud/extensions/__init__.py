"""Additions and corrections to moto, which a user's own calls see too. Each service has its own module."""

import importlib
import pkgutil


def install() -> None:
    """Apply every extension. A module patches moto as it is imported."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
