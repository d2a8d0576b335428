"""Argo CD's patterns: `*`, `**`, `?`, `[a-z]`, `[!a-z]`, `{a,b}`, a backslash, and a leading `!` that negates."""

import re
from functools import cache

_TOKEN = re.compile(r"\\.|\*\*|\[!?(?:[^\]\\-]-[^\]\\]|[^\]\\-]+)\]|.", re.DOTALL)


class PatternError(ValueError):
    """A pattern that Argo CD may accept, but whose meaning Bulkhead does not know."""


def is_denial(pattern: str) -> bool:
    return pattern.startswith("!")


def matches(pattern: str, text: str, separator: str = "") -> bool:
    """Return whether a pattern matches. Only `**`, and a `*` that stands alone, cross the separator."""
    if is_denial(pattern):
        return not _compiled(pattern[1:], separator).fullmatch(text)
    return pattern == "*" or bool(_compiled(pattern, separator).fullmatch(text))


def example(pattern: str) -> str:
    """Return a text that a simple pattern matches."""
    return re.sub(r"\*+|\?", "x", re.sub(r"\{([^{},]*)[^{}]*\}", r"\1", pattern))


def repository(url: str) -> str:
    """Normalise a repository's URL, or a pattern for one, as Argo CD does before it compares them."""
    url = url.strip().lower().removesuffix(".git")
    if re.match(r"!?[^/]*@", url) and "://" not in url:
        return url.replace(":", "/", 1)
    return re.sub(r"^(!?)ssh://", r"\1", url)


@cache
def _compiled(pattern: str, separator: str) -> re.Pattern[str]:
    one = f"[^{re.escape(separator)}]" if separator else "."
    parts, depth = [], 0
    for token in _TOKEN.findall(re.sub(r"(?<!\\)\*{3,}", "**", pattern)):
        depth += (token == "{") - (token == "}")
        if token in ("[", "]", "\\") or depth < 0:
            raise PatternError(pattern)
        if token.startswith("["):
            members = token[1:-1].removeprefix("!")
            parts.append(f"[{'^' * (token[1] == '!')}{'-'.join(map(re.escape, members.split('-')))}]")
        else:
            special = {"*": f"{one}*", "**": ".*", "?": one, "{": "(?:", "}": ")", ",": "|" if depth else ","}
            parts.append(special.get(token) or re.escape(token[-1]))
    try:
        return re.compile("".join(parts), re.DOTALL)
    except re.error:
        raise PatternError(pattern) from None
