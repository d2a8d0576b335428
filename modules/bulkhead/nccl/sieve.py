"""Finding the few lines of a log that may matter, without a Python loop over the others.

Nearly all of a log is INFO lines and training output, which differ from each other only in their numbers. A line
without its hexadecimal digits is its *shape*, and a block of a thousand lines often has only a handful of shapes. So
the keywords are searched for in the distinct shapes first, and then only in the lines whose shape may hold one.
"""

import re
from collections.abc import Generator, Iterable, Iterator
from itertools import accumulate, compress, count
from typing import NamedTuple

# Whatever `signs` or `evidence` looks for has one of these in its line. A first letter is left off to match both cases.
KEYWORDS = (
    *(b"WARN", b"rror", b"xception", b"aile", b"ailu", b"imeout", b"imed out", b"ismatch", b"Connection "),
    *(b"GroupNCCL", b"ignal", b"Kill", b"kill", b"exit", b"Segmentation", b"Of Memory", b"CANCELLED", b"Xid"),
    *(b" nranks ", b"Using ", b"L version", b" Pid ", b"host      :", b"Duplicate GPU", b"BUFFSIZE", b"falling back"),
    *(b"gloo/", b"Out of bounds", b"#wrong", b" minBytes "),
)
# The rows of nccl-tests' table have no word but the data type. These are searched for once a file has shown its header.
TABLE_KEYWORDS = (b"float", b" half ", b" double ", b"int8 ", b"int32 ", b"int64 ", b" f8e", b"FAILED")
MAX_REPEATS = 5_000

_CONTINUED_BY = {b"Last error:": 1, b"host      :": 2}  # Each is continued by this many lines with no keyword.
_TABLE_MARK = re.compile(rb"#wrong|Out of bounds| minBytes |rror +time +algbw")  # Each begins with a keyword.
_LINE, _MESSAGE, _HOST = 4096, 2048, 256
_FLOOD = 200  # repeats in one block
_MAX_SHAPES = 20_000
_DIGITS = b"0123456789abcdef"
_HEAD = re.compile(rb":\d+:\d+ \[\d+\] ")


class Excerpt(NamedTuple):
    """A line that passed the sieve, with its number and its place in the block that it came from."""

    number: int
    text: bytes
    block: bytes
    offset: int

    def before(self) -> bytes:
        """Return the text just above the line."""
        return self.block[max(0, self.offset - _LINE) : self.offset]


class Sieve:
    """The filter for one file. It stops passing on a shape of line that keeps bringing nothing new."""

    def __init__(self) -> None:
        self.empty, self.has_nccl_lines, self.dropped_repeats = True, False, False
        self._repeats: dict[int, int] = {}
        self._dropped_shapes: set[bytes] = set()
        self._lines_to_follow = 0
        self._has_table = False

    def excerpts(self, chunks: Iterable[bytes]) -> Iterator[Excerpt]:
        """Yield each line that has a keyword, and the lines that belong to it, in the order of the file."""
        number, repeats = 1, 0
        for block in _blocks(chunks):
            if not block.isascii():  # A log that was copied from a web page or a chat has no-break spaces.
                block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")
            self.empty = self.empty and not block.strip()
            self.has_nccl_lines = self.has_nccl_lines or b"NCCL INFO" in block
            block, repeats = self._without_dropped(block) if repeats > _FLOOD else (block, 0)
            counted = 0
            for start, end in self._spans(block):
                text = block[start:end]
                if self._dropped_shapes and _shape(text) in self._dropped_shapes:
                    repeats += 1
                    continue
                number, counted = number + _newlines(block[counted:start]), start
                yield Excerpt(number, text, block, start)
            number += _newlines(block[counted:])
            self.dropped_repeats |= repeats > 0

    def note_result(self, excerpt: Excerpt, *, is_new: bool) -> None:
        """Note whether an excerpt brought anything new, so that a shape that never does can be dropped."""
        shape = _shape(excerpt.text)
        if len(self._repeats) > _MAX_SHAPES:
            self._repeats.clear()
        repeats = self._repeats[hash(shape)] = 0 if is_new else self._repeats.get(hash(shape), 0) + 1
        if repeats >= MAX_REPEATS and shape.strip() and len(self._dropped_shapes) < 1000:
            self._dropped_shapes.add(shape)

    def _without_dropped(self, block: bytes) -> tuple[bytes, int]:
        """Empty the lines of dropped shapes, and count them. In a flood, this is cheaper than finding each."""
        lines, shapes, dropped = block.split(b"\n"), _shape(block).split(b"\n"), self._dropped_shapes
        kept = [b"" if shape in dropped else line for line, shape in zip(lines, shapes, strict=True)]
        return b"\n".join(kept), kept.count(b"") - lines.count(b"")

    def _spans(self, block: bytes) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each line that has a keyword, or that follows one of `_CONTINUED_BY`."""
        done = yield from self._following_lines(block, -1)
        places = _places(block, KEYWORDS)
        self._has_table = self._has_table or any(_TABLE_MARK.match(block, place) for place in places)
        for place in sorted([*places, *(_places(block, TABLE_KEYWORDS) if self._has_table else ())]):
            if place >= done:
                start, end, done = _around(block, place)
                yield start, end
                line = block[start:end]
                self._lines_to_follow = next((lines for lead, lines in _CONTINUED_BY.items() if lead in line), 0)
                done = yield from self._following_lines(block, done)

    def _following_lines(self, block: bytes, done: int) -> Generator[tuple[int, int], None, int]:
        while self._lines_to_follow and (start := 0 if done < 0 else block.find(b"\n", done) + 1 or len(block)) < len(
            block
        ):
            self._lines_to_follow -= 1
            _, end, done = _around(block, start)
            yield start, end
        return done


def _shape(text: bytes) -> bytes:
    return text.translate(None, _DIGITS)


def _places(block: bytes, keywords: tuple[bytes, ...]) -> list[int]:
    """Return the offset of every keyword in a block.

    If a line holds a keyword, then the line's shape holds the keyword's shape. So no keyword is missed.
    """
    shapes = _shape(block).split(b"\n")
    distinct = set(shapes)
    if len(distinct) > len(shapes) // 2:  # Free text hardly repeats, so its shapes would save nothing.
        return list(_find_all(block, keywords, 0, len(block)))
    all_distinct = b"\n".join(distinct)
    suspects: dict[bytes, list[bytes]] = {}
    for keyword in keywords:
        if (keyword_shape := _shape(keyword)) in all_distinct:
            for shape in [shape for shape in distinct if keyword_shape in shape]:
                suspects.setdefault(shape, []).append(keyword)
    if not suspects:
        return []
    lengths_before = list(accumulate(map(len, block.split(b"\n")), initial=0))
    places: list[int] = []
    for index in compress(count(), map(suspects.__contains__, shapes)):
        start, end = lengths_before[index] + index, lengths_before[index + 1] + index  # `index` counts the newlines
        places += _find_all(block, suspects[shapes[index]], start, end)
    return places


def _find_all(block: bytes, keywords: Iterable[bytes], start: int, end: int) -> Iterator[int]:
    for keyword in keywords:
        place = start - 1
        while (place := block.find(keyword, place + 1, end)) >= 0:
            yield place


def _newlines(text: bytes) -> int:
    return len(text) - len(text.replace(b"\n", b""))  # `replace` uses memchr, and `count` a plain loop


def _around(block: bytes, place: int) -> tuple[int, int, int]:
    """Return the start and end of the line at `place`, and the offset at which the search goes on.

    In an enormous line, the start and end are those of the one message.
    """
    floor, ceiling = max(0, place - _LINE), min(len(block), place + _LINE)
    start = block.rfind(b"\n", floor, place) + 1 or floor
    start = block.rfind(b"\r", start, place) + 1 or start  # progress bars end in a carriage return
    end = found if (found := block.find(b"\n", place, ceiling)) >= 0 else ceiling
    end = found if (found := block.find(b"\r", place, end)) >= 0 else end
    if end - start < _LINE:
        return start, end, end
    heads = [head.start() for head in _HEAD.finditer(block, max(start, place - _MESSAGE // 2), place)]
    start = _host_start(block, heads[-1], start) if heads else max(start, place - _HOST)
    if following := _HEAD.search(block, place, min(end, place + _MESSAGE + _HOST)):
        return start, following.start(), max(following.start(), place + 1)
    return start, min(end, place + _MESSAGE), min(end, place + _MESSAGE // 2)


def _host_start(block: bytes, head: int, floor: int) -> int:
    floor = max(floor, head - _HOST)
    return block.rfind(b" ", floor, head) + 1 or floor


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut the chunks again, so that each block ends with a whole line.

    Inside an enormous line, a block ends before NCCL's last message, or else it overlaps the next block.
    """
    # Once glibc has freed a buffer this large, it keeps smaller ones and does not fault their pages in for each block.
    bytes(2**21)
    rest = b""
    for chunk in chunks:
        block = rest + chunk
        floor = max(0, len(block) - 2 * _LINE)
        if (cut := block.rfind(b"\n", floor) + 1 or block.rfind(b"\r", floor) + 1) or not floor:
            block, rest = block[:cut], block[cut:]
        elif heads := [head.start() for head in _HEAD.finditer(block, floor + _LINE)]:
            block, rest = block[: heads[-1]], block[_host_start(block, heads[-1], floor) :]
        else:
            rest = block[-_MESSAGE:]
        yield block
    yield rest
