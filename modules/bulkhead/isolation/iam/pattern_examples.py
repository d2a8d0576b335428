"""Find one example string for each way in which a set of wildcard patterns can match.

There are endlessly many strings, but a policy can only tell them apart by which of its patterns they match. For
`logs/*` and `*.gz` there are four kinds: both, either one, and neither. Trying one example of each kind is as good as
trying every string, which makes a search over ARNs or condition values finite.

The patterns run side by side as one automaton, whose state has a bit for each position in each pattern. A breadth-first
search of its states finds the shortest string for each set of patterns that can match together.
"""

import re
from collections import defaultdict
from functools import lru_cache

from bulkhead.isolation.iam.patterns import Undecidable, literal

_MAX_STATES = 20_000


@lru_cache(maxsize=4096)
def examples(patterns: tuple[str, ...], start: str = "", without: str = "") -> list[str]:
    """Return one example of each kind of string that continues `start`.

    Every longer string with that start matches exactly the same patterns as one of the examples. No example adds a
    character that is in `without`. Raise Undecidable if the patterns overlap in too many ways.
    """
    on_character: dict[str, int] = defaultdict(int)
    state = stars = any_one = pattern_ends = 0
    bit = 1
    for pattern in patterns:
        state |= bit
        for character in re.sub(r"\*+", "*", pattern):
            if character == "*":
                stars |= bit
            elif character == "?":
                any_one |= bit
            else:
                on_character[literal(character)] |= bit
            bit <<= 1
        pattern_ends |= bit
        bit <<= 1

    def advance(state: int, text: str) -> int:
        for character in text:
            # A position that matches the character moves on by one. A star stays, and may also match nothing.
            state = (state & (on_character.get(character, 0) | any_one)) << 1 | state & stars
            state |= (state & stars) << 1
        return state

    # All the characters that no pattern names behave alike, so one of them stands for the rest.
    other = next(
        letter for letter in map(chr, range(ord("x"), 0x10000)) if letter.isalpha() and letter not in on_character
    )
    alphabet = [(other, 0), *((letter, mask) for letter, mask in sorted(on_character.items()) if letter not in without)]
    queue, seen, found = [(advance(state | (state & stars) << 1, start), start)], set(), dict[int, str]()
    for state, text in queue:
        for character, mask in alphabet:
            if (not mask or state & mask) and (moved := advance(state, character)) not in seen:
                seen.add(moved)
                queue.append((moved, text + character))
                if (outcome := moved & pattern_ends) not in found:
                    # An example reads better if it ends in a word, provided that it still matches the same patterns.
                    worded = (text if character == other else text + character) + "example"
                    fits = advance(state, worded[len(text) :]) & pattern_ends == outcome
                    found[outcome] = worded if fits else text + character
        if len(queue) > _MAX_STATES:
            raise Undecidable(f"its {len(patterns)} wildcard patterns overlap in too many ways to try")
    return list(found.values())
