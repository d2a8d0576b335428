"""Parse a page's `Expect` and `If you saw` sentences, and match them against the output of commands."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from markdown_it.token import Token

_VARIABLE = re.compile(r"\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")

VariableLookup = Callable[[str], str]
"""It returns the value of the shell variable with the given name."""


def variables_in(text: str) -> list[str]:
    """Return the names of the shell variables that `text` refers to, each once and in order."""
    return list(dict.fromkeys(match[1] or match[2] for match in _VARIABLE.finditer(text)))


def expand(text: str, lookup: VariableLookup) -> str:
    """Replace each `$NAME` and `${NAME}` with its value."""
    return _VARIABLE.sub(lambda match: lookup(match[1] or match[2]), text)


@dataclass(frozen=True)
class ExpectedText:
    """Alternatives of which the output must contain at least one or, if `absent`, none."""

    alternatives: tuple[str, ...]
    absent: bool


@dataclass(frozen=True)
class Expectation:
    """What one sentence says about a block: text to look for, that it prints nothing, or that it fails."""

    clauses: tuple[ExpectedText, ...]
    no_output: bool = False
    failure: bool = False

    @classmethod
    def of(cls, inline: Token) -> Self:
        """Parse the first sentence of a paragraph or a heading."""
        clauses: list[ExpectedText] = []
        list_length, prose = 0, ""  # The last `list_length` clauses were separated only by commas.
        for words, span in _first_sentence(inline.children or ()):
            prose += f"{words} "
            if span is None:
                break
            if clauses and re.search(r"\b(or|nor)\s*$", words):
                # The "or" applies to the whole list, as in: `a`, `b` or `c`.
                listed = clauses[-list_length:]
                alternatives = (*(text for clause in listed for text in clause.alternatives), span)
                clauses[-list_length:] = [replace(listed[0], alternatives=alternatives)]
                list_length = 1
            elif clauses and words.strip() == ",":
                clauses.append(replace(clauses[-1], alternatives=(span,)))
                list_length += 1
            else:
                clauses.append(ExpectedText((span,), absent=bool(re.search(r"\b(no|not|neither|without)\s*$", words))))
                list_length = 1
        return cls(
            tuple(clauses),
            no_output=bool(re.match(r"Expect no output\b", prose)),
            failure=bool(re.match(r"Expect it to fail\b", prose)),
        )

    def __bool__(self) -> bool:
        return bool(self.clauses) or self.no_output

    def unmet(self, output: str, lookup: VariableLookup) -> str | None:
        """Return how `output` falls short of this expectation, or None if it meets it."""
        if self.no_output and output.strip():
            return "expected no output"
        for clause in self.clauses:
            if empty := [name for text in clause.alternatives for name in variables_in(text) if not lookup(name)]:
                return f"${empty[0]} is empty"
            if any(_occurs(text, output, lookup) for text in clause.alternatives) == clause.absent:
                wanted = " or ".join(f"`{expand(text, lookup)}`" for text in clause.alternatives)
                return f"expected no {wanted}" if clause.absent else f"expected {wanted}"
        return None


def _first_sentence(tokens: Sequence[Token]) -> Iterator[tuple[str, str | None]]:
    """Yield each code span with the words before it, and then the sentence's remaining words with None."""
    words = ""
    for token in tokens:
        if token.type == "code_inline":
            yield words, token.content
            words = ""
        else:
            words += " " if token.type.endswith("break") else token.content
            if full_stop := re.search(r"\.(\s|$)", words):
                words = words[: full_stop.start()]
                break
    yield words, None


def _occurs(text: str, output: str, lookup: VariableLookup) -> bool:
    """Return whether one line has `text` as whole words. Any space matches any other, and an ellipsis any text."""
    pieces = [expand(piece, lookup).split() for piece in re.split(r"…|\.\.\.", text)]
    patterns = [_whole_words(words) for words in pieces if words]

    def has_pieces_in_order(line: str) -> bool:
        position = 0
        for pattern in patterns:
            if not (match := pattern.search(line, position)):
                return False
            position = match.end()
        return True

    return any(map(has_pieces_in_order, output.splitlines()))


def _whole_words(words: Sequence[str]) -> re.Pattern[str]:
    start, end = (r"\b" if re.match(r"\w", edge) else "" for edge in (words[0][0], words[-1][-1]))
    return re.compile(start + r"\s+".join(map(re.escape, words)) + end)
