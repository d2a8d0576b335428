"""Describe the Python API: the names in `bulkhead.api`, the objects that they lead to, and the results."""

import ast
import dataclasses
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import reduce
from typing import is_typeddict

from bulkhead import api
from bulkhead.testing.sandbox import SandboxFixture
from manual import markdown, signatures
from manual.signatures import Function


def reference() -> str:
    """Return the functions, a section for each class that has the use cases as its methods, and a table of results."""
    exported = [getattr(api, name) for name in api.__all__]
    functions: list[Function] = [thing for thing in exported if inspect.isfunction(thing)]
    parts_of_lab = [found for getter in signatures.properties(api.OpenLab).values() for found in _mentioned(getter)]
    classes = [api.OpenLab, api.EstateView, api.ForeignEstate, *parts_of_lab, api.Callbacks, SandboxFixture]
    methods = [method for owner in classes for method in signatures.methods(owner).values()]

    parts = ["## Functions", *(_function("bulkhead", function.__name__, function) for function in functions)]
    parts += map(_class, classes)
    mentioned = [found for function in functions + methods for found in _mentioned(function)]
    results = _with_their_parts([*filter(inspect.isclass, exported), *mentioned]) - set(classes)
    rows = [_result(result) for result in sorted(results, key=lambda result: (result.__name__, result.__module__))]
    return markdown.join([*parts, "## Results, options and errors", markdown.table(("Type", "Is", "Has"), rows)])


def _function(owner: str, name: str, function: Function) -> str:
    call = signatures.signature(f"{owner}.{name}", function, is_method=owner != "bulkhead")
    return markdown.join([call, signatures.docstring(function)])


def _class(owner: type) -> str:
    properties = [(f"`{name}`", signatures.docstring(getter)) for name, getter in signatures.properties(owner).items()]
    methods = [_function(owner.__name__, name, method) for name, method in signatures.methods(owner).items()]
    described = markdown.table(("Property", "Is"), [row for row in properties if row[1]])
    return markdown.join([f"## `{owner.__name__}`", signatures.docstring(owner), described, *methods])


def _result(result: type) -> tuple[str, str, str]:
    if issubclass(result, Enum):
        members = [f'"{member.value}"' for member in result]
    else:
        lineage = [owner for owner in reversed(result.__mro__) if _is_ours(owner)]
        members = [name for owner in lineage for name in (*_fields(owner), *signatures.properties(owner))]
    public = ", ".join(f"`{name}`" for name in dict.fromkeys(members) if name[0] != "_")
    return f"`{result.__name__}`", signatures.docstring(result), public


def _fields(owner: Function) -> dict[str, ast.expr]:
    """Return the annotation of each field that a class declares. Those with `repr=False` are for Bulkhead's own use."""
    return {
        ast.unparse(node.target): node.annotation
        for node in ast.iter_child_nodes(signatures.definition(owner))
        if isinstance(node, ast.AnnAssign) and "repr=False" not in ast.unparse(node)
    }


def _with_their_parts(types: Iterable[type]) -> set[type]:
    """Return these types, and those that the application's own results hold in their fields."""
    found: set[type] = set()
    pending = list(types)
    while pending:
        if (result := pending.pop()) not in found:
            found.add(result)
            if result.__module__.startswith("bulkhead.app."):
                pending += _mentioned(result)
    return {result for result in found if _is_value(result)}


def _is_value(result: type) -> bool:
    return dataclasses.is_dataclass(result) or is_typeddict(result) or issubclass(result, Enum | Exception)


def _is_ours(thing: object) -> bool:
    return inspect.isclass(thing) and thing.__module__.startswith("bulkhead.")


def _mentioned(thing: Function) -> Iterator[type]:
    """Yield Bulkhead's classes that are named in a function's result or its `**options`, or in a class's fields."""
    node = signatures.definition(thing)
    if isinstance(node, ast.FunctionDef):
        annotations = [node.returns, node.args.kwarg.annotation if node.args.kwarg else None]
    else:
        annotations = [*_fields(thing).values()]
    module: object = sys.modules[thing.__module__]
    for annotation in filter(None, annotations):
        for dotted_name in re.findall(r"[\w.]+", ast.unparse(annotation)):
            found = reduce(lambda holder, name: getattr(holder, name, None), dotted_name.split("."), module)
            if isinstance(found, type) and _is_ours(found):
                yield found
