"""Wildcards, ARNs and policy variables."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Self

Context = Mapping[str, str | tuple[str, ...]]
"""A request's condition keys, in lower case. A tuple is a multivalued key."""

_VARIABLE = re.compile(r"\$\{\s*([^,}]*?)\s*(?:,\s*'([^']*)'\s*)?\}")
# What a variable brings in is text, so its wildcards travel as noncharacters until the pattern is compiled.
_HIDE = str.maketrans("*?", "\ufdd0\ufdd1")
_SHOW = str.maketrans("\ufdd0\ufdd1", "*?")


class Undecidable(Exception):
    """AWS does not say what a condition means, or the request does not say what it compares."""


class Unknown(str):
    """In a context, the value of a key that AWS sets and that we cannot know. Its text is a pattern that it matches."""

    never: str | None
    """A pattern that it does not match."""
    choices: tuple[str, ...]
    """All the values that it can have, if they are few."""
    may_be_absent: bool

    def __new__(
        cls, pattern: str = "*", *, never: str | None = None, choices: tuple[str, ...] = (), may_be_absent: bool = False
    ) -> Self:
        value = super().__new__(cls, pattern)
        value.never, value.choices, value.may_be_absent = never, choices, may_be_absent
        return value


def not_given(key: str) -> Undecidable:
    return Undecidable(f"it depends on {key}, which AWS sets; give its value in the context")


def expand(text: str, context: Context, *, loosely: bool = False) -> str | None:
    """The text with its variables filled in, or None if one has no value. It then matches nothing.

    A value that is unknown raises Undecidable. With `loosely`, its pattern stands in for it.
    """
    if "${" not in text:
        return text
    parts, position = [], 0
    for variable in _VARIABLE.finditer(text):
        name, default = variable.groups()
        value = name if name in ("*", "?", "$") else context.get(name.lower(), default)
        if not isinstance(value, str):  # missing, or multivalued
            return None
        if isinstance(value, Unknown) and not loosely:
            raise not_given(name)
        parts += [text[position : variable.start()], value if isinstance(value, Unknown) else value.translate(_HIDE)]
        position = variable.end()
    return "".join(parts) + text[position:]


def variables_in(text: str) -> list[str]:
    names = _VARIABLE.findall(text) if "${" in text else ()
    return [name.lower() for name, _ in names if name not in ("*", "?", "$")]


def escape(text: str) -> str:
    """As a pattern that matches only this text."""
    return text.translate(_HIDE)


def literal(expanded: str) -> str:
    return expanded if expanded.isascii() else expanded.translate(_SHOW)


def like(pattern: str, text: str) -> bool:
    """`*` is any run of characters and `?` is any one."""
    if "?" not in pattern and pattern.isascii():
        head, star, tail = pattern.partition("*")
        if not tail:
            return text.startswith(head) if star else text == pattern
    return _compiled(pattern).fullmatch(text) is not None


@lru_cache(maxsize=8192)
def _compiled(pattern: str) -> re.Pattern[str]:
    first, *rest = (".".join(re.escape(literal(run)) for run in piece.split("?")) for piece in pattern.split("*"))
    # Each middle piece takes its first match and keeps it, so no pattern can take exponential time.
    middle = "".join(f"(?>.*?{piece})" for piece in rest[:-1])
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


@lru_cache(maxsize=8192)
def arn_like(pattern: str, arn: str) -> bool:
    """Each of an ARN's six parts is matched on its own. IAM fills out a pattern that has fewer with `*`."""
    if pattern == "*":
        return True
    parts = arn.split(":", 5)
    return len(parts) == 6 and all(map(like, pattern.split(":", 5), parts))
