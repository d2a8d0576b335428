"""The few pieces of Markdown that the generators write."""

import json
from collections.abc import Iterable, Sequence


def join(parts: Iterable[str]) -> str:
    """Join paragraphs, and leave out the empty ones."""
    return "\n\n".join(part for part in parts if part)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or nothing if there are no rows."""
    body = list(rows)
    lines = (headings, ["---"] * len(headings), *body) if body else ()
    return "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)


def code_block(language: str, text: str) -> str:
    return f"```{language}\n{text}\n```"


def literal(value: object) -> str:
    """Return a value as code, in the form in which a user would write it in YAML."""
    if isinstance(value, list):
        return "`[" + ", ".join(literal(item).strip("`") for item in value) + "]`"
    return f"`{value if value and isinstance(value, str) else json.dumps(value)}`"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")
