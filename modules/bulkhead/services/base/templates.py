"""The intrinsic functions of a CloudFormation template, as far as they can be worked out without deploying it."""

import re
from collections.abc import Mapping
from typing import Any

from bulkhead.services.base.planned import NotModelledError

_DEEPEST = 50


def resolved(value: Any, names: Mapping[str, Any], depth: int = 0) -> Any:
    """Return a value with `Ref`, `Fn::GetAtt`, `Fn::Sub` and `Fn::Join` worked out. Any other function is refused.

    `names` has what each parameter and resource stands for, and attributes such as `Queue.Arn`.
    """
    if depth > _DEEPEST:
        raise NotModelledError(f"its template is nested more than {_DEEPEST} levels deep")
    if isinstance(value, list):
        return [resolved(member, names, depth + 1) for member in value]
    if not isinstance(value, dict):
        return value
    members = {key: resolved(member, names, depth + 1) for key, member in value.items()}
    match members:
        case {"Ref": str(name)} | {"Fn::GetAtt": str(name)}:
            return _named(name, names)
        case {"Fn::GetAtt": [str(name), str(attribute)]}:
            return _named(f"{name}.{attribute}", names)
        case {"Fn::Sub": str(text)}:
            return _substituted(text, names)
        case {"Fn::Sub": [str(text), dict(own)]}:
            return _substituted(text, {**names, **own})
        case {"Fn::Join": [str(separator), list(parts)]}:
            return separator.join(map(str, parts))
    if function := next((key for key in members if key.startswith("Fn::")), None):
        raise NotModelledError(f"its template uses {function}, which is not modelled")
    return members


def _named(name: str, names: Mapping[str, Any]) -> Any:
    if name not in names:
        raise NotModelledError(f"its template refers to {name}, which is not known until it is deployed")
    return names[name]


def _substituted(text: str, names: Mapping[str, Any]) -> str:
    """Return the text with each `${name}` filled in. `${!name}` stands for the text `${name}` itself."""
    return re.sub(r"\$\{(!?)([^{}]*)\}", lambda use: f"${{{use[2]}}}" if use[1] else str(_named(use[2], names)), text)
