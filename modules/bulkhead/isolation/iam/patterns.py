"""Match wildcards and ARNs, and expand policy variables, as IAM does."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Self

Context = Mapping[str, str | tuple[str, ...]]
"""A context is a request's condition keys, in lower case. A tuple is the value of a multivalued key."""

_VARIABLE = re.compile(r"\$\{\s*([^,}]*?)\s*(?:,\s*'([^']*)'\s*)?\}")
# A `*` or a `?` in a variable's value is plain text. It is hidden as a Unicode noncharacter until the pattern is used.
_HIDE = str.maketrans("*?", "\ufdd0\ufdd1")
_SHOW = str.maketrans("\ufdd0\ufdd1", "*?")


class Undecidable(Exception):
    """A test cannot be decided, because AWS does not say what it means or the request does not say what it compares."""


class Unknown(str):
    """The value of a key that AWS sets, but that cannot be known here.

    Its text is a pattern that the real value matches.
    """

    never: str | None
    """The real value does not match this pattern."""
    choices: tuple[str, ...]
    """If the key can have only a few values, these are all of them."""
    may_be_absent: bool

    def __new__(
        cls, pattern: str = "*", *, never: str | None = None, choices: tuple[str, ...] = (), may_be_absent: bool = False
    ) -> Self:
        value = super().__new__(cls, pattern)
        value.never, value.choices, value.may_be_absent = never, choices, may_be_absent
        return value


def not_given(key: str) -> Undecidable:
    """Return the error for a test that depends on an unknown key."""
    return Undecidable(f"it depends on {key}, which AWS sets; give its value in the context")


def expand(text: str, context: Context, *, loosely: bool = False) -> str | None:
    """Return the text with its policy variables filled in, or None if one has no value, so that it matches nothing.

    An unknown value raises Undecidable. With `loosely`, its pattern is filled in instead.
    """
    if "${" not in text:
        return text
    parts, position = [], 0
    for variable in _VARIABLE.finditer(text):
        name, default = variable.groups()
        value = name if name in ("*", "?", "$") else context.get(name.lower(), default)
        if not isinstance(value, str):  # The key is missing, or has several values.
            return None
        if isinstance(value, Unknown) and not loosely:
            raise not_given(name)
        parts += [text[position : variable.start()], value if isinstance(value, Unknown) else value.translate(_HIDE)]
        position = variable.end()
    return "".join(parts) + text[position:]


def variables_in(text: str) -> list[str]:
    """Return the keys that the text's policy variables name, in lower case."""
    names = _VARIABLE.findall(text) if "${" in text else ()
    return [name.lower() for name, _ in names if name not in ("*", "?", "$")]


def escape(text: str) -> str:
    """Return a pattern that matches only this text."""
    return text.translate(_HIDE)


def literal(expanded: str) -> str:
    """Return the text of an expanded pattern, with the wildcards that were hidden in it restored."""
    return expanded if expanded.isascii() else expanded.translate(_SHOW)


def like(pattern: str, text: str) -> bool:
    """Return whether the text matches a pattern in which `*` is any run of characters and `?` is any one."""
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
    """Return whether an ARN matches a pattern.

    Each of the six parts is matched on its own. A pattern with fewer parts is filled out with `*`.
    """
    if pattern == "*":
        return True
    parts = arn.split(":", 5)
    return len(parts) == 6 and all(map(like, pattern.split(":", 5), parts))
