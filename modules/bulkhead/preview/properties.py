"""Find where two sets of properties differ."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Difference = tuple[str, Any, Any]
"""A difference is a path, with the values before and after."""


def differences(before: Any, after: Any, path: str = "") -> Iterator[Difference]:
    """Yield each difference at its deepest path.

    Policies are compared as documents, and their statements by Sid. The order of a list of plain values does not count.
    """
    before, after = _decoded(before), _decoded(after)
    if isinstance(before, dict | None) and isinstance(after, dict | None):
        for key in dict.fromkeys([*(before or ()), *(after or ())]):
            yield from differences((before or {}).get(key), (after or {}).get(key), f"{path}.{key}" if path else key)
    elif isinstance(before, list) and isinstance(after, list):
        if all(not isinstance(item, dict) for item in (*before, *after)):
            if sorted(map(str, before)) != sorted(map(str, after)):
                yield path, before, after
            return
        old, new = _keyed(before), _keyed(after)
        for key in old | new:
            if key in old and key in new:
                yield from differences(old[key], new[key], f"{path}[{key}]")
            else:
                yield f"{path}[{key}]", old.get(key), new.get(key)
    elif before != after:
        yield path, before, after


def _decoded(value: Any) -> Any:
    """Return the object in a string of JSON, None for an empty value, and anything else unchanged."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return None if value in ("", []) else value


def _keyed(items: list[Any]) -> dict[str, Any]:
    """Return the items by Sid if each has its own, and otherwise by position."""
    named = {str(item["Sid"]): item for item in items if isinstance(item, dict) and "Sid" in item}
    return named if len(named) == len(items) else {str(index): item for index, item in enumerate(items)}


def touches(path: str, others: list[str]) -> bool:
    """Return whether a path is one of the others, or lies inside or around one. Positions in lists do not count."""
    own = _path_keys(path)
    return any(
        all(one == two or two == "*" for one, two in zip(own, _path_keys(other), strict=False)) for other in others
    )


def _path_keys(path: str) -> list[str]:
    return re.sub(r"\[[^\]]*\]", "", path).split(".")
