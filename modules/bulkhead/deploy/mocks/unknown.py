"""The value that a program gets, under mocks, for whatever is not known until it is deployed."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import getclosurevars, isawaitable, isfunction, ismodule
from typing import Any, Self

import pulumi

from bulkhead.services.base.planned import UNKNOWN

_PLAIN_DATA = (str, int, float, bytes, type(None))


class UnknownValue(str):
    """The text `UNKNOWN`, which also acts as a list of one member, an object and a number.

    Whatever a program takes from it is unknown too. So it reaches the inputs that use it, where None would be dropped,
    and a loop over it declares its resources once, where Pulumi's own preview would skip them.
    """

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        if name == "items":
            return lambda: [(self, self)]
        return super().__getattribute__(name) if name.startswith("_") else self

    def __call__(self, *_: object, **__: object) -> Self:
        return self

    def __getitem__(self, _: object) -> Self:
        return self

    def __iter__(self) -> Iterator[Self]:
        return iter([self])

    def __len__(self) -> int:
        return 1

    def __add__(self, other: Any) -> Any:
        if isinstance(other, list):
            return [self, *other]
        return UNKNOWN + str(other) if isinstance(other, str) else self

    def __radd__(self, other: Any) -> Any:
        if isinstance(other, list):
            return [*other, self]
        return str(other) + UNKNOWN if isinstance(other, str) else self


STAND_IN = UnknownValue(UNKNOWN)


def let_json_read_unknowns() -> None:
    """Make the JSON in an unknown text unknown, as a program that reads a secret's fields needs."""
    original = json.loads

    @wraps(original)
    def loads(text: Any, **options: Any) -> Any:
        return text if text is STAND_IN else original(text, **options)

    json.loads = loads  # type: ignore[assignment]


def keeping_unknown(callback: Callable[[Any], Any], argument: Any) -> Any:
    """Return a callback's result, or an unknown value if it has worked one into something that does not show it.

    A hash does that, and so does a choice between two known values.
    """
    result = callback(argument)
    # `Output.all` gives a plain list or dict. Any other object is a resource's block, of which a part may be taken.
    members = argument.values() if type(argument) is dict else argument if type(argument) is list else [argument]
    if not any(isinstance(member, str) and UNKNOWN in member for member in members):
        return result
    if str(getattr(callback, "__module__", "")).partition(".")[0] == "pulumi":  # The SDK only picks and joins.
        return result
    if isinstance(result, pulumi.Output) or isawaitable(result):
        return pulumi.Output.from_input(result).apply(_unknown_unless_it_shows)
    return _unknown_unless_it_shows(result)


def _unknown_unless_it_shows(result: Any) -> Any:
    try:
        return result if UNKNOWN in json.dumps(result) else STAND_IN
    except (TypeError, ValueError):  # It has resources, outputs or typed arguments in it.
        return result


def may_declare_resources(function: Callable[..., Any]) -> bool:
    """Return whether a function uses anything but plain data and Python's standard library."""
    if _is_library(function):
        return False
    if not isfunction(function):
        return True
    seen = getclosurevars(function)
    # `getclosurevars` leaves out the names that only a comprehension or an inner function uses.
    inner = (name for constant in function.__code__.co_consts for name in getattr(constant, "co_names", ()))
    used = [*seen.nonlocals.values(), *seen.globals.values(), *map(function.__globals__.get, inner)]
    return not all(isinstance(value, _PLAIN_DATA) or _is_library(value) for value in used)


def _is_library(value: object) -> bool:
    module = str(value.__name__ if ismodule(value) else getattr(value, "__module__", ""))
    return module == "pulumi.output" or module.partition(".")[0] in sys.stdlib_module_names
