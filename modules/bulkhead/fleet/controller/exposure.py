# SPDX-License-Identifier: GPL-3.0-or-later
"""Find the modules' results of which a template can read a key that it does not name.

`result.rc` reads one key. `result[key]`, `result.items()` and `result | to_json` can read any, even those that change
by themselves. As in `templates`, the answer comes from the Python code that Jinja compiles a template to.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache

# These parts of a result have the keys that change by themselves inside them.
_CONTAINERS = frozenset({"ansible_facts", "files", "results", "stat"})
_METHODS = frozenset(dir(dict)) | frozenset(dir(list))
# These filters return their input, or some of its items.
_PASSING_FILTERS = frozenset({"d", "default", "first", "last", "list"})
_BLIND_FILTERS = frozenset({"count", "length"})
_BLIND_TESTS = frozenset(
    {"changed", "defined", "failed", "mapping", "skipped", "succeeded", "success", "undefined", "unreachable"}
)
# These variables hold other variables, after this many keys.
_NAMESPACES = {"hostvars": 1, "vars": 0}
_ANY = "*"

_Key = str | int | None
"""A constant key, or None for one that is computed."""


def exposes(code: str, names: Collection[str]) -> bool:
    """Return whether a template can read keys that it does not name, in any of these variables."""
    if not any(f"'{name}'" in code for name in (*names, *_NAMESPACES)):
        return False
    return not _exposed(code).isdisjoint({*names, _ANY})


@cache
def _exposed(code: str) -> frozenset[str]:
    tree = ast.parse(code.partition("\n")[2])  # With its first line, the observer would take this for a new template.
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    # Jinja numbers the filters and tests once for each block, so a number counts only if it has one meaning.
    aliases = set(re.findall(r"(t_\d+) = environment\.(filters|tests)\['(?:ansible\.builtin\.)?([\w.]+)'\]", code))
    plugins = {alias: (kind, name) for alias, kind, name in aliases if [row[0] for row in aliases].count(alias) == 1}
    exposed = set()
    for node in parents:
        match node:
            case ast.Constant(value="vars" | "hostvars") if not isinstance(parents[node], ast.keyword):
                if f"resolve({node.value!r})" not in code:  # It is the name of a lookup, or a lookup's argument.
                    exposed.add(_ANY)
            case ast.IfExp(test=ast.Compare(comparators=[ast.Name(id="missing")]), orelse=ast.Name(id=local)):
                exposed |= _exposed_by([local.split("_", 2)[-1], *_keys(node, parents, plugins)])
    return frozenset(exposed)


def _exposed_by(path: list[_Key]) -> set[str]:
    """Return the variable, if any, that is exposed by a use of a variable's name and then of these keys."""
    while path and path[0] in _NAMESPACES:
        path = path[1 + _NAMESPACES[str(path[0])] :]
    if not path or not isinstance(path[0], str):
        return {_ANY}
    for key in path[1:]:
        if key is None:
            break
        if isinstance(key, str) and key not in _CONTAINERS:
            return set()
    return {path[0]}


def _keys(node: ast.AST, parents: Mapping[ast.AST, ast.AST], plugins: Mapping[str, tuple[str, str]]) -> Iterator[_Key]:
    """Yield the keys that are looked up in a value, one after another, until something else is done with it."""
    while isinstance(call := parents[node], ast.Call):
        function = ast.unparse(call.func)
        kind, name = plugins.get(function, ("", ""))
        values = [value for value in call.args if not _is_implicit(value)]
        if name == "map" and len(values) > 2 and _key(values[1]) == "extract" and values[2] is node:
            yield from (None, *map(_key, values[3:4]))
        elif not values or values[0] is not node:
            return
        elif function in ("environment.getattr", "environment.getitem"):
            key, method_call = _key(values[1]), parents[call]
            if key == "get" and isinstance(method_call, ast.Call) and method_call.args[1:2] == [call]:
                is_called = ast.unparse(method_call.func) == "environment.call" and len(method_call.args) > 2
                key, call = _key(method_call.args[2]) if is_called else None, method_call
            yield None if key in _METHODS else key
        elif name == "map" and len(values) == 1 and [option.arg for option in call.keywords] == ["attribute"]:
            key = _key(call.keywords[0].value)
            yield from (
                [None] if key is None else [int(part) if part.isdecimal() else part for part in str(key).split(".")]
            )
        elif name in (_BLIND_TESTS if kind == "tests" else _BLIND_FILTERS):
            yield name
        elif not (kind == "filters" and name in _PASSING_FILTERS):
            return
        node = call


def _is_implicit(argument: ast.AST) -> bool:
    """Return whether this is the argument that Jinja itself puts before a filter's input."""
    match argument:
        case ast.Name(id="context" | "environment") | ast.Attribute(attr="eval_ctx"):
            return True
    return False


def _key(node: ast.AST) -> _Key:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str | int) else None
