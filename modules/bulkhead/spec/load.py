"""From a lab file's path to a valid `Lab`, or to every problem with its line."""

import typing
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bulkhead.spec import cross_checks, discovery, document, quotas
from bulkhead.spec.model import FORMAT_VERSION, Lab
from bulkhead.spec.model.base import FileSection, SectionT
from bulkhead.spec.problems import BadLabError, Finding, KeyPath, Problem
from bulkhead.spec.values import suggestion

DEFAULT_NAME = discovery.DEFAULT_NAME
LAB_VARIABLE = "BULKHEAD_LAB"  # tells the Pulumi program which file to read

_EXPECTED = {
    "bool": "true or false",
    "dict": "a mapping of keys to values",
    "int": "a whole number",
    "model": "a mapping of keys to values",
    "string": "text",
    "tuple": "a list, like [one, two]",
}


@dataclass(frozen=True)
class LabFile:
    path: Path
    text: str
    lab: Lab
    warnings: tuple[Problem, ...]
    is_bundled: bool = False
    """Whether it is the bundled lab, which commands never edit."""
    edited_from: str | None = None
    """The text that this one is an edit of. Saving it replaces only that text."""

    @property
    def manifests(self) -> Path | None:
        return self.path.parent / self.lab.gitops.folder if self.lab.gitops else None


def default_path() -> Path:
    return discovery.find().path


def load(path: Path) -> LabFile:
    return loads(document.read_text(path), path)


def loads(text: str, path: Path = Path(DEFAULT_NAME)) -> LabFile:
    return LabFile(path, text, *checked(text, path, Lab, FORMAT_VERSION, _lab_problems))


def _lab_problems(lab: Lab) -> list[Finding]:
    findings = list(cross_checks.check(lab))
    return [*findings, *(quotas.check(lab) if all(finding.warning for finding in findings) else ())]


def checked(
    text: str, path: Path, model: type[SectionT], version: int, check: Callable[[SectionT], Iterable[Finding]]
) -> tuple[SectionT, tuple[Problem, ...]]:
    """A file's content with its warnings."""
    root = document.parse(text, str(path))

    def located(findings: list[Finding]) -> tuple[Problem, ...]:
        return tuple(Problem(str(path), root.line_of(each.path), each.message) for each in findings)

    data = root.plain()
    if newer := list(_newer_version(data, version)):  # alone, because a newer format may have keys that we do not know
        raise BadLabError(located(newer))
    try:
        content = model.model_validate(data)
    except ValidationError as error:
        raise BadLabError(located(_findings(error.errors(), model))) from None
    findings = list(check(content))
    if errors := [finding for finding in findings if not finding.warning]:
        raise BadLabError(located(errors))
    return content, located(findings)


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Lab.model_json_schema()}


def _newer_version(data: Any, newest: int) -> Iterator[Finding]:
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, str) and version.isdecimal() and float(version) > newest:
        message = f"version {version} is newer than this Bulkhead reads ({newest}); upgrade bulkhead-lab"
        yield Finding(("version",), message)


def _findings(errors: list[ErrorDetails], model: type[FileSection]) -> list[Finding]:
    findings = [Finding(error["loc"], _message(error, model)) for error in errors]
    # A misspelt key is also a missing one; one message is enough.
    return [
        finding
        for finding, error in zip(findings, errors, strict=True)
        if error["type"] != "missing"
        or not any(
            other.path[:-1] == finding.path[:-1] and other.message.endswith(f"mean {finding.path[-1]!r}?")
            for other in findings[:200]
        )
    ]


def _message(error: ErrorDetails, model: type[FileSection]) -> str:
    path, kind, given = error["loc"], error["type"], error["input"]
    whole = f"the {model.__name__.lower()} file"
    where, within = _dotted(path) or whole, _dotted(path[:-1]) or whole
    if kind == "extra_forbidden":
        keys = _section_at(model, path[:-1]).allowed_keys()
        fix = suggestion(str(path[-1]), keys, f"the keys here are {', '.join(keys)}")
        return f"unknown key {path[-1]!r} in {within}; {fix}"
    if kind == "missing":
        return f"{within} has no {path[-1]!r}; add it"
    if kind == "value_error":
        return f"{where}: {error['ctx']['error']}"
    if kind == "literal_error":
        return f"{where}: {_shown(given)} is not known; use {error['ctx']['expected']}"
    if kind.endswith(("_type", "_parsing")) and kind.split("_")[0] in _EXPECTED:
        return f"{where}: found {_shown(given)}; write {_EXPECTED[kind.split('_')[0]]}"
    if kind in ("string_too_short", "string_pattern_mismatch"):
        return f"{where}: it is empty; fill it in"
    if kind == "too_short":
        return f"{where}: the list is empty; add to it or leave it out"
    return f"{where}: found {_shown(given)}; {error['msg'].replace('Input should', 'it must')}"


def _shown(value: object) -> str:
    if isinstance(value, str):
        return repr(value if len(value) <= 60 else f"{value[:57]}...")
    return "a mapping" if isinstance(value, dict) else "a list" if isinstance(value, list) else "nothing"


def _dotted(path: KeyPath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step != "[key]")
    text = "".join(steps).lstrip(".")
    return text if text.isprintable() else repr(text)


def _section_at(section: type[FileSection], path: KeyPath) -> type[FileSection]:
    for key in path:
        if isinstance(key, str):
            annotation: Any = section.model_fields[key].annotation
            section = next(iter(typing.get_args(annotation)), annotation)
    return section
