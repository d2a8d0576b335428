"""Decorators that change moto's classes in place. Each checks what it expects, so a new moto fails loudly."""

import functools
from collections.abc import Callable
from typing import Any

Method = Callable[..., Any]


def around(owner: Any, name: str | None = None) -> Callable[[Method], None]:
    """Wrap a function of moto's. The wrapper gets the original as its first argument."""

    def patch(wrapper: Method) -> None:
        original = getattr(owner, name or wrapper.__name__)

        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name or wrapper.__name__, wrapped)

    return patch


def instead(owner: Any) -> Callable[[Method], None]:
    """Replace a method of moto's."""

    def patch(method: Method) -> None:
        getattr(owner, method.__name__)
        setattr(owner, method.__name__, method)

    return patch


def missing(owner: Any) -> Callable[[Method], None]:
    """Add a call that moto lacks."""

    def patch(method: Method) -> None:
        if hasattr(owner, method.__name__):
            raise RuntimeError(f"moto now has {owner.__name__}.{method.__name__}; remove the extension")
        setattr(owner, method.__name__, method)

    return patch


def extra(model: object, name: str) -> dict[Any, Any]:
    """Return a table of the sandbox's on one of moto's objects, which is saved along with it."""
    table: dict[Any, Any] = vars(model).setdefault(f"bulkhead_{name}", {})
    return table
