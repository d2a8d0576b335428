"""Import a package's modules when they are first used, so that a command loads only what it runs."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def submodule_getter(package: str) -> Callable[[str], ModuleType]:
    """Return a `__getattr__` for `package` that imports the submodule of the given name."""

    def get(name: str) -> ModuleType:
        if find_spec(f"{package}.{name}") is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return get
