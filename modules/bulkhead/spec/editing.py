"""Edits to a lab file's text. They change only the lines that they must, so comments and layout stay.

A YAML library's round trip would not do: it indents anew, moves comments, and writes 1E3 or True its own way.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events

from bulkhead.errors import InputError
from bulkhead.files import open_text, read_if_present, replace_if_unchanged
from bulkhead.spec import document, load
from bulkhead.spec.load import LabFile

Item = dict[str, str | bool] | str

_PLAIN = re.compile(r"(?!(?i:null|true|false|yes|no|on|off|y|n)$)\w[\w./-]*")  # or some YAML reader sees no text
_BYTE_ORDER_MARK = "\ufeff"
_DASH = re.compile(r"(?m)^( *)-(?=\s) *")
_COMMA = re.compile(r"\s*, *")


@dataclass
class _Span:
    """Where a value lies in the text."""

    start: int
    end: int
    scalar: str | None = None
    bracketed: bool = False
    parts: "list[_Span]" = field(default_factory=list)
    """A list's items, or a mapping's keys and values in turn."""

    def value_of(self, key: str) -> "_Span | None":
        return next(
            (it for name, it in zip(self.parts[::2], self.parts[1::2], strict=True) if name.scalar == key), None
        )


def with_item(text: str, key: str, item: Item) -> str:
    """Add to the end of a list at the top level, which need not be there yet."""
    before = document.parse(text, "").plain()
    after = _added(text.removesuffix("\n") + "\n", key, item)
    if isinstance(item, dict):  # a document's scalars are all text
        item = {name: it if isinstance(it, str) else json.dumps(it) for name, it in item.items()}
    return _confirmed(after, before, key, [*(before.get(key) or ()), item])


def without_item(text: str, key: str, index: int) -> str:
    """The comments just above an item go with it."""
    before = document.parse(text, "").plain()
    text = text.removesuffix("\n") + "\n"
    if (found := _root(text).value_of(key)) and found.parts:
        text = (_out_of_brackets if found.bracketed else _out_of_block)(text, found, index)
    return _confirmed(text, before, key, [*before[key][:index], *before[key][index + 1 :]])


def checked(lab_file: LabFile, text: str) -> LabFile:
    try:
        return replace(load.loads(text, lab_file.path), edited_from=lab_file.text)
    except InputError as error:
        raise InputError(f"{lab_file.path} is unchanged, because after the edit it would be wrong:\n{error}") from None


def save(lab_file: LabFile, path: Path) -> None:
    """Write an edit from `checked`, in the encoding and with the line ends that the file has.

    It is refused unless the file still has the text that was edited. Where `path` is not the lab's own, the file may
    also be absent, and becomes a copy.
    """
    target = path.resolve()
    before = read_if_present(target)
    with open_text(before or b"", errors="replace", newline="") as stream:
        old, encoding = stream.read(), stream.encoding
    if before is None:
        is_as_read, mode = target != lab_file.path.resolve(), 0o644
    else:
        is_as_read = re.sub(r"\r\n?", "\n", old) == lab_file.edited_from
        mode = target.stat().st_mode & 0o777
    mark = _BYTE_ORDER_MARK if before and before.startswith(_BYTE_ORDER_MARK.encode(encoding)) else ""
    text = mark + lab_file.text.replace("\n", "\r\n" if "\r\n" in old else "\n")
    if not (is_as_read and replace_if_unchanged(target, before, text.encode(encoding), mode=mode)):
        raise InputError(
            f"{path} was changed by something else while this command ran, so this edit was not saved; "
            "run the command again"
        )


def _confirmed(text: str, before: dict[str, Any], key: str, items: list[Any]) -> str:
    with suppress(InputError):
        after = document.parse(text, "").plain()
        if after | {key: after.get(key) or []} == before | {key: items}:
            return text
    raise InputError(
        f"the lab file is unchanged, because `{key}` cannot be edited alone; "
        "write it as a plain list, and move any &anchor out of the item that is to go"
    )


def _root(text: str) -> _Span:
    stream = iter(YAML(typ="safe", pure=True).parse(text))
    return _span(next(each for each in stream if isinstance(each, events.MappingStartEvent)), stream, text, 0)


def _span(event: Any, stream: Iterator[Any], text: str, previous_end: int) -> _Span:
    """The parser ends an empty value, and a block, wherever the next thing starts."""
    start, end = event.start_mark.index, event.end_mark.index
    if not isinstance(event, events.CollectionStartEvent):
        if start == end:
            return _Span(previous_end, previous_end)
        return _Span(start, start + len(text[start:end].rstrip()), getattr(event, "value", None))
    span = _Span(start, end, bracketed=bool(event.flow_style))
    while not isinstance(event := next(stream), events.CollectionEndEvent):
        span.parts.append(_span(event, stream, text, span.end))
        span.end = span.parts[-1].end
    span.end = event.end_mark.index if span.bracketed else span.end
    return span


def _added(text: str, key: str, item: Item) -> str:
    root = _root(text)
    found, inline = root.value_of(key), json.dumps(item) if root.bracketed else _inline(item)
    if found and found.bracketed and (root.bracketed or not re.fullmatch(r"\[ *]", text[found.start : found.end])):
        return _into_brackets(text, found, inline)
    if root.bracketed and found:
        return f"{text[: found.start]}[{inline}]{text[found.end :]}"
    if root.bracketed:
        return _into_brackets(text, root, f"{json.dumps(key)}: [{inline}]")

    margin = " " * _column(text, root.parts[0].start)
    heading, dash = "", f"{margin}  - "
    if found is None:
        heading, place = f"\n{margin}{key}:\n", _below(text, root.end, len(margin))
    elif found.parts and (first := _DASH.search(text, _line_start(text, found.start))):
        dash, place = first[0].ljust(len(first[1]) + 2), _below(text, found.end, len(first[1]))
    else:  # null, or []
        start = len(text[: found.start].rstrip(" "))
        text = text[:start] + text[found.end :]
        place = text.index("\n", start) + 1
    lines = _pairs(item) if isinstance(item, dict) else [inline]
    return text[:place] + heading + dash + f"\n{' ' * len(dash)}".join(lines) + "\n" + text[place:]


def _into_brackets(text: str, within: _Span, entry: str) -> str:
    if not within.parts:
        return text[: within.end - 1] + entry + text[within.end - 1 :]
    last = within.parts[-2 if text[within.end - 1] == "}" else -1].start
    end = within.parts[-1].end
    margin, place = text[_line_start(text, last) : last], text.index("\n", end) + 1
    if margin.strip() or within.end <= place:
        return f"{text[:end]}, {entry}{text[end:]}"
    missing, trailing = ("", ",") if _COMMA.match(text, end) else (",", "")
    return f"{text[:end]}{missing}{text[end:place]}{margin}{entry}{trailing}\n{text[place:]}"


def _out_of_brackets(text: str, within: _Span, index: int) -> str:
    item = within.parts[index]
    comma = _COMMA.match(text, item.end)
    start, end = item.start, comma.end() if comma else item.end
    line_start, line_end = _line_start(text, start), text.index("\n", end) + 1
    if re.fullmatch(r"\s*(#.*\n)?", text[line_start:start] + text[end:line_end]):  # it has lines of its own
        start, end = line_start, line_end
    text = text[:start] + text[end:]
    if index and not comma and (spare := _COMMA.match(text, within.parts[index - 1].end)):
        kept = spare.end() if spare.end() == start else text.index(",", spare.start()) + 1
        return text[: spare.start()] + text[kept:]
    return text


def _out_of_block(text: str, within: _Span, index: int) -> str:
    dash = _DASH.search(text, within.parts[index - 1].end if index else _line_start(text, within.start))
    assert dash
    start, depth = dash.start(), len(dash[1])
    while re.fullmatch(rf" {{0,{depth}}}#.*\n", text[(above := _line_start(text, start - 1)) : start]):
        start = above
    return text[:start] + text[_below(text, within.parts[index].end, depth) :]


def _line_start(text: str, place: int) -> int:
    return text.rfind("\n", 0, place) + 1


def _column(text: str, place: int) -> int:
    return place - _line_start(text, place)


def _below(text: str, place: int, depth: int) -> int:
    """The start of the next line, past the comments that are indented deeper."""
    rest = re.compile(rf".*\n( {{{depth + 1},}}#.*\n)*").match(text, place)
    assert rest
    return rest.end()


def _inline(item: Item | bool) -> str:
    if isinstance(item, dict):
        return f"{{{', '.join(_pairs(item))}}}"
    return item if isinstance(item, str) and _PLAIN.fullmatch(item) else json.dumps(item)


def _pairs(item: dict[str, str | bool]) -> list[str]:
    return [f"{name}: {_inline(value)}" for name, value in item.items()]
