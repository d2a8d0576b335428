"""Turn a use case's result into its JSON document."""

import dataclasses
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import PurePath
from typing import Any, TypeVar

from bulkhead.report import terminal

T = TypeVar("T")


def fields(value: Any) -> Any:
    """Return a result as JSON's own types. A dataclass becomes an object with the fields that its `repr` shows."""
    if dataclasses.is_dataclass(value):
        return {field.name: fields(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, Mapping):
        return {key: fields(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fields(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value) if isinstance(value, PurePath) else value


def print_result(result: object) -> None:
    """Print a result as the command's one JSON document."""
    terminal.print_json(fields(result))


def show(result: T, in_terminal: Callable[[T], None], *, as_json: bool) -> None:
    """Print a result as JSON, or else have `in_terminal` show it to a person."""
    if as_json:
        print_result(result)
    else:
        in_terminal(result)
