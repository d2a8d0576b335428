"""Follow an expression's references, through variables and outputs, to the values that it is made from.

A plan's JSON lists what an expression refers to, but not the expression itself. It has no locals, and it drops an index
that is not a literal, with all that follows it. Whatever passes through one of those is lost.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bulkhead.foreign.terraform_document import (
    Json,
    ResourceInstance,
    TerraformDocument,
    has_mark,
    is_repeated,
    module_path,
    parent_of,
    within,
)

Step = str | int

_STEP = re.compile(r'\.?([^.\[]+)|\[(\d+|"(?:[^"\\]|\\.)*")\]')
_MODULE_CALL = re.compile(r"module\.[^.\[]+")
_MOST_SOURCES = 256
UNSTATED = object()
"""This stands for a value that Terraform knew when it planned, but that the JSON does not give."""


@dataclass(frozen=True, slots=True)
class UnknownOutput:
    """A value of a resource that is not known until it is applied. The path is empty if the JSON has lost it."""

    instance: ResourceInstance
    path: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class ExpressionSources:
    """What an expression is made from. A source that it names twice is listed twice."""

    unknown: tuple[UnknownOutput, ...] = ()
    known: tuple[Any, ...] = ()
    is_lost: bool = False
    """If this is true, it may be made from other unknown values too."""


_LOST, _KNOWN = ExpressionSources(is_lost=True), ExpressionSources(known=(UNSTATED,))


class References:
    """The references of one plan."""

    def __init__(self, document: TerraformDocument) -> None:
        self._document = document
        self._followed: dict[tuple[str, str], ExpressionSources] = {}

    def of(self, expression: Json, module: str, block: Json | None = None) -> ExpressionSources:
        """Return the sources of an expression in a module's instance. `block` has the `for_each` that it may use."""
        if "constant_value" in expression:
            return ExpressionSources(known=(expression["constant_value"],))
        names = _written(expression.get("references", ()))
        parts = [self._follow(name, module, block or {}) for name in names]
        return parts[0] if len(parts) == 1 else _joined(parts)

    def all_of(self, expressions: Any, module: str) -> Iterator[UnknownOutput]:
        """Yield the unknown sources of every expression in a block, however deep."""
        if isinstance(expressions, list):
            for inner in expressions:
                yield from self.all_of(inner, module)
        elif isinstance(expressions.get("references"), list):
            yield from self.of(expressions, module).unknown
        elif "constant_value" not in expressions:
            yield from self.all_of(list(expressions.values()), module)

    def _follow(self, name: str, module: str, block: Json) -> ExpressionSources:
        if name.startswith("each.value"):
            repeated = self.of(block["for_each_expression"], module) if "for_each_expression" in block else _LOST
            return _LOST if repeated.unknown or repeated.is_lost else _KNOWN
        if (module, name) not in self._followed:
            self._followed[module, name] = self._look_up(_steps(name), module)
        return self._followed[module, name]

    def _look_up(self, steps: list[Step], module: str) -> ExpressionSources:
        match steps:
            case ["count" | "each" | "path" | "terraform" | "tofu", *_]:
                return _KNOWN
            case ["var", str(name), *path]:
                return _part(self._variable(name, module), path)
            case ["module", str(name), *path]:
                return self._output(name, path, module)
            case ["data", str(kind), str(name), *path]:
                return self._attribute(module, "data", kind, name, path)
            case [str(kind), str(name), *path] if kind not in ("local", "self", "ephemeral"):
                return self._attribute(module, "managed", kind, name, path)
        return _LOST

    def _variable(self, name: str, module: str) -> ExpressionSources:
        call = self._document.calls.get(module_path(module), {})
        if not module and name in self._document.variables:
            return ExpressionSources(known=(self._document.variables[name],))
        if (given := call.get("expressions", {}).get(name)) is None:
            declared = call.get("module", {}).get("variables", {}).get(name)
            return _LOST if declared is None else ExpressionSources(known=(declared.get("default"),))
        # The caller's expression may have changed the value, so only a constant is passed on as it is.
        found = self.of(given, parent_of(module), call)
        return found if "constant_value" in given else _computed_from(found)

    def _output(self, name: str, path: list[Step], module: str) -> ExpressionSources:
        call = self._document.calls.get((*module_path(module), name), {})
        if len(path) < (2 if is_repeated(call) else 1):
            return _LOST
        key = f"[{json.dumps(path.pop(0), ensure_ascii=False)}]" if is_repeated(call) else ""
        if (output := call.get("module", {}).get("outputs", {}).get(path[0])) is None:
            return _LOST
        inner = within(module, f"module.{name}{key}")
        return _part(_computed_from(self.of(output.get("expression", {}), inner)), path[1:])

    def _attribute(self, module: str, mode: str, kind: str, name: str, path: list[Step]) -> ExpressionSources:
        block = within(module, f"data.{kind}.{name}" if mode == "data" else f"{kind}.{name}")
        if not (instances := self._document.by_block.get(block)):
            # If its count is 0, the expression has taken another branch.
            return _KNOWN if is_repeated(self._document.block(module, mode, kind, name) or {}) else _LOST
        if instances[0].address != block and path:
            address = f"{block}[{json.dumps(path.pop(0), ensure_ascii=False)}]"
            if (named := self._document.instances.get(address)) is None or named.after is None:
                return _LOST
            instances = [named]
        if not any(has_mark(_at(instance.unknown, path, None)) for instance in instances):
            return ExpressionSources(known=(_at(instances[0].after, path, UNSTATED) if path else UNSTATED,))
        return _LOST if instances[1:] else ExpressionSources((UnknownOutput(instances[0], tuple(path)),))


def _written(references: Iterable[str]) -> Iterator[str]:
    """Yield the references as they were written. The JSON follows each with all that contains it."""
    previous = ""
    for name in references:
        is_container = previous.startswith((f"{name}.", f"{name}["))
        # The containers of a module's output end at the module's instance, short of all its instances.
        if not is_container or (previous.startswith(f"{name}[") and _MODULE_CALL.fullmatch(name)):
            yield name
        previous = name


def _steps(name: str) -> list[Step]:
    return [word or json.loads(key) for word, key in _STEP.findall(name)]


def _at(value: Any, path: Sequence[Step], missing: Any) -> Any:
    """Return the part of a value or of a mask at a path. A mask that is True is so for all that lies under it."""
    for step in path:
        if value is True and missing is None:
            break
        try:
            value = missing if isinstance(value, str) else value[step]
        except (LookupError, TypeError):
            return missing
    return value


def _joined(parts: Sequence[ExpressionSources]) -> ExpressionSources:
    unknown = tuple(output for part in parts for output in part.unknown)
    known = tuple(value for part in parts for value in part.known)
    if len(unknown) + len(known) > _MOST_SOURCES:
        return _LOST
    return ExpressionSources(unknown, known, any(part.is_lost for part in parts))


def _computed_from(found: ExpressionSources) -> ExpressionSources:
    return ExpressionSources(found.unknown, (UNSTATED,) * bool(found.known or not found.unknown), found.is_lost)


def _part(found: ExpressionSources, path: Sequence[Step]) -> ExpressionSources:
    """Return the sources of a part of a value. Nothing says which of several unknown sources it has."""
    if not path:
        return found
    if found.unknown[1:] or any(not output.path for output in found.unknown):
        return _LOST
    return ExpressionSources(found.unknown, tuple(_at(value, path, UNSTATED) for value in found.known), found.is_lost)
