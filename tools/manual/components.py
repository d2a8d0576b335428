"""Describe the Pulumi components in `bulkhead.aws`, from their signatures and docstrings."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Iterator

import bulkhead.aws
from bulkhead.aws.component import Component
from manual import markdown, signatures


def reference() -> str:
    """Return a section for each component, and then one for each dataclass that components take."""
    classes = sorted(_public_classes(), key=lambda owner: owner.__name__)
    components = [_component(owner) for owner in classes if issubclass(owner, Component)]
    arguments = [_dataclass(owner) for owner in classes if dataclasses.is_dataclass(owner)]
    return markdown.join(["## Components", *components, "## Their arguments", *arguments])


def _public_classes() -> Iterator[type]:
    for found in pkgutil.iter_modules(bulkhead.aws.__path__, "bulkhead.aws."):
        for name, owner in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            if owner.__module__ == found.name and name[0] != "_":
                yield owner


def _component(component: type[Component]) -> str:
    name = component.__name__
    # Some components share a private base class. What all of them inherit is described once, under `Component`.
    lineage = component.__mro__[: component.__mro__.index(Component)] or (Component,)
    attributes = ", ".join(f"`{found}`" for found in sorted({name for owner in lineage for name in _assigned(owner)}))
    parts = [
        f"### `{name}`",
        signatures.docstring(component),
        signatures.signature(f"{component.__module__}.{name}", component.__init__, is_method=True),
        f"Type token: `{component._token}`." + (f" Attributes: {attributes}." if attributes else ""),
    ]
    for owner in lineage:
        for method_name, method in signatures.methods(owner).items():
            parts += [signatures.signature(f"{name}.{method_name}", method, is_method=True)]
            parts += [signatures.docstring(method)]
    return markdown.join(parts)


def _assigned(owner: type) -> Iterator[str]:
    """Yield the public attributes that a class assigns to `self`."""
    for node in ast.walk(signatures.definition(owner)):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()) if name[0] != "_":
                yield name


def _dataclass(owner: type) -> str:
    node = signatures.definition(owner)
    assert isinstance(node, ast.ClassDef)
    fields = [f"    {ast.unparse(field)}," for field in node.body if isinstance(field, ast.AnnAssign)]
    call = "\n".join([f"{owner.__module__}.{owner.__name__}(", *fields, ")"])
    return markdown.join([f"### `{owner.__name__}`", signatures.docstring(owner), markdown.code_block("python", call)])
