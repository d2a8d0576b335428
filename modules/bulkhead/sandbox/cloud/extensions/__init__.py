"""What moto lacks or answers wrongly, mended where a user's own calls see it too. One module a service."""

import importlib
import pkgutil


def install() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
