"""Describe Python functions and classes as their source spells them, which reads better than evaluated types."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from manual import markdown

Function = Callable[..., Any]

_LINE_LENGTH = 88


def definition(thing: Function) -> ast.stmt:
    """Return the syntax tree of a function or a class."""
    return ast.parse(textwrap.dedent(inspect.getsource(inspect.unwrap(thing)))).body[0]


def docstring(thing: object) -> str:
    """Return a thing's own docstring, and not one that it inherits or that `dataclass` has made up."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{getattr(thing, '__name__', '')}(") else text


def signature(name: str, function: Function, *, is_method: bool) -> str:
    """Return a call's signature as a block of code, with one parameter on each line if it is long."""
    node = definition(function)
    assert isinstance(node, ast.FunctionDef)
    parameters = list(_parameters(node.args))[int(is_method) :]
    result = f" -> {_annotation(node.returns)}" if node.returns and node.name != "__init__" else ""
    text = f"{name}({', '.join(parameters)}){result}"
    if len(text) > _LINE_LENGTH:
        text = "\n".join([f"{name}(", *(f"    {parameter}," for parameter in parameters), f"){result}"])
    return markdown.code_block("python", text)


def methods(owner: type) -> dict[str, Function]:
    """Return the public methods that a class itself defines."""
    return {name: member for name, member in vars(owner).items() if inspect.isfunction(member) and name[0] != "_"}


def properties(owner: type) -> dict[str, Function]:
    """Return the getter of each public property that a class itself defines."""
    getters = {
        name: member.fget if isinstance(member, property) else member.func
        for name, member in vars(owner).items()
        if isinstance(member, property | cached_property) and name[0] != "_"
    }
    return {name: getter for name, getter in getters.items() if getter}


def _parameters(arguments: ast.arguments) -> Iterator[str]:
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + list(arguments.defaults)
    yield from map(_parameter, positional, defaults)
    if arguments.vararg or arguments.kwonlyargs:
        yield "*" + (_parameter(arguments.vararg, None) if arguments.vararg else "")
    yield from map(_parameter, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        yield "**" + _parameter(arguments.kwarg, None)


def _parameter(argument: ast.arg, default: ast.expr | None) -> str:
    annotation = f": {_annotation(argument.annotation)}" if argument.annotation else ""
    return f"{argument.arg}{annotation}" + (f" = {ast.unparse(default)}" if default else "")


def _annotation(node: ast.expr) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ast.unparse(node)
