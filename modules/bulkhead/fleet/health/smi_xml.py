"""Reading `nvidia-smi -q -x`. A damaged report yields all that came before the damage."""

from contextlib import suppress
from xml.parsers.expat import errors

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from bulkhead.errors import InputError
from bulkhead.fleet.health.report import Card, SmiReport, check_size

ROOT = "<nvidia_smi_log"


class _Finished(Exception):
    """The root element has ended. Whatever follows it, such as a shell's prompt, is not XML."""


class _Flattener:
    """The parser's target, which stores the text of each leaf under its path."""

    def __init__(self) -> None:
        self.report = SmiReport()
        self.card: Card | None = None
        self.path: list[str] = []
        self.text: list[str] = []
        self.leaf = False
        self.entries = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.path.append(tag.rpartition("}")[2][:64])
        self.text, self.leaf = [], True
        self.entries += 1
        check_size(len(self.path), self.entries)
        if len(self.path) == 2:
            self.card = self.report.add_card(attributes.get("id", "")) if self.path[1] == "gpu" else None
        elif self.card and self.path[-1] == "mig_device":
            self.card.mig_devices += 1

    def data(self, text: str) -> None:
        self.text.append(text)

    def end(self, tag: str) -> None:
        if len(self.path) == 1:
            raise _Finished
        if self.leaf and self.card and len(self.path) > 2:
            self.card.put(self.path[2:], "".join(self.text))
        elif self.leaf and len(self.path) == 2:
            self.report.put(self.path[1], "".join(self.text))
        self.path.pop()
        self.leaf = False


def without_process_names(text: str) -> str:
    """Remove the names of processes. A tenant chooses them, and none may break the XML or read like an error."""
    first, *rest = text.split("<process_name>")
    pieces = (piece.partition("</process_name>") for piece in rest)
    return first + "".join("\n" * name.count("\n") + after for name, _, after in pieces)


def parse(text: str) -> SmiReport:
    if text.count(ROOT) > 1:
        raise InputError("it holds more than one report; save one run of `nvidia-smi -q -x` for one host")
    root = text.index(ROOT)
    # The DOCTYPE is read only for the entities that it may declare, so that they are refused by name.
    start = text.find("<!DOCTYPE", 0, root) if "<!ENTITY" in text[:root] else -1
    start = root if start < 0 else start
    target = _Flattener()
    parser = DefusedXMLParser(target=target)
    try:
        with suppress(_Finished):
            parser.feed(text[start:].encode(errors="replace"))
            parser.close()
    except DefusedXmlException:
        raise InputError("it declares XML entities, which no report of nvidia-smi does") from None
    except ParseError as error:
        line = text.count("\n", 0, start) + error.position[0]
        cut = "</nvidia_smi_log>" not in text
        target.report.damage = "is cut short" if cut else f"is broken at line {line} ({errors.messages[error.code]})"
    return target.report
