"""Join Terraform's schema to the pulumi-aws SDK, whose annotations give Pulumi's names and shapes."""

import collections.abc
import importlib
import json
import re
import typing
from collections.abc import Collection, Iterator
from typing import Any

import pulumi
from pulumi import _types as sdk

from bulkhead.sandbox.adapter.shapes import Field, Shape

PROVIDER_TOKEN = "pulumi:providers:aws"

# Most types are aws_MODULE_NAME. These modules use other prefixes too, and these types follow no rule.
_PREFIXES = {"ec2": ("ec2", ""), "index": ("",), "rds": ("rds", "db"), "alb": ("lb",), "cfg": ("config",)}
_IRREGULAR = {"lb.LoadBalancer": "aws_lb", "alb.LoadBalancer": "aws_lb", "cloudtrail.Trail": "aws_cloudtrail"}

_SINGLE, _LIST, _SET, _MAP, _GROUP = range(1, 6)  # Schema.NestedBlock.NestingMode


def module_of(token: str) -> str:
    return "index" if token == PROVIDER_TOKEN else re.split("[:/]", token)[1]


def sdk_classes(module: str) -> Iterator[tuple[str, bool, type]]:
    """The name of each resource and function in a module, whether it is a function, and its class."""
    package = importlib.import_module("pulumi_aws" if module == "index" else f"pulumi_aws.{module}")
    hasattr(package, "_utilities")  # the SDK's modules stay empty until one of their attributes is asked for
    for name, member in list(vars(package).items()):
        if type(member) is not type:  # `isinstance` would wake the SDK's lazy modules
            continue
        if issubclass(member, pulumi.CustomResource):
            yield name, False, member
        elif function := re.fullmatch("Get(.+)Result", name):
            yield f"get{function[1]}", True, member


def provider_class() -> type:
    return typing.cast(type, importlib.import_module("pulumi_aws").ProviderArgs)


def terraform_name(module: str, name: str, known: Collection[str]) -> str | None:
    name = name.removeprefix("get")
    by_letters = {_letters(each): each for each in known}
    guesses = [_letters(f"aws{prefix}{name}") for prefix in _PREFIXES.get(module, (module,))]
    return _IRREGULAR.get(f"{module}.{name}") or next(
        (by_letters[each] for each in guesses if each in by_letters), None
    )


def block_shape(block: Any, cls: Any) -> Shape:
    keys = _keys([each.name for each in block.attributes] + [each.type_name for each in block.block_types], cls)
    fields = {}
    for attribute in block.attributes:
        key, hint = keys[attribute.name]
        fields[attribute.name] = Field(
            key,
            _value_shape(json.loads(attribute.type), hint),
            required=attribute.required,
            optional=attribute.optional,
            computed=attribute.computed,
            sensitive=attribute.sensitive,
            write_only=attribute.write_only,
        )
    for nested in block.block_types:
        key, hint = keys[nested.type_name]
        shape = block_shape(nested.block, _item_hint(hint))
        if nested.nesting in (_LIST, _SET):
            single = _is_single(hint) if hint else nested.max_items == 1
            shape = Shape("list" if nested.nesting == _LIST else "set", shape, single=single)
        elif nested.nesting == _MAP:
            shape = Shape("map", shape)
        fields[nested.type_name] = Field(key, shape, block=True)
    return Shape("object", fields=fields)


def _value_shape(declared: Any, hint: Any) -> Shape:
    """`declared` is a cty type in JSON, such as "string" or ["list", ["object", {...}]]."""
    if isinstance(declared, str):
        return Shape(declared)  # type: ignore[arg-type]
    kind, inner = declared[:2]
    if kind == "object":
        keys = _keys(list(inner), hint)
        return Shape(kind, fields={n: Field(keys[n][0], _value_shape(each, keys[n][1])) for n, each in inner.items()})
    return Shape(kind, _value_shape(inner, _item_hint(hint)), single=kind != "map" and _is_single(hint))


def _keys(names: list[str], cls: Any) -> dict[str, tuple[str, Any]]:
    """Pulumi's key and annotation for each of Terraform's names: in camel case, and lists in the plural."""
    unclaimed = {_letters(key): (key, hint) for key, hint in _annotations(cls).items()}
    keys = {name: unclaimed.pop(_letters(name)) for name in names if _letters(name) in unclaimed}
    for name in names:
        if name not in keys:
            word = _letters(name)
            forms = (f"{word}s", f"{word}es", f"{word[:-1]}ies", word.removesuffix("s"))
            camel = re.sub("_(.)", lambda match: match[1].upper(), name)
            keys[name] = next((unclaimed.pop(form) for form in forms if form in unclaimed), (camel, None))
    return keys


def _annotations(cls: Any) -> dict[str, Any]:
    if not isinstance(cls, type):
        return {}
    if issubclass(cls, pulumi.Resource):
        return sdk.resource_types(cls)
    if sdk.is_input_type(cls):
        return sdk.input_type_types(cls)
    return sdk.output_type_types(cls) if sdk.is_output_type(cls) else {}


def _is_single(hint: Any) -> bool:
    return hint is not None and typing.get_origin(hint) not in (list, collections.abc.Sequence)


def _item_hint(hint: Any) -> Any:
    arguments = typing.get_args(hint)
    return sdk.unwrap_type(arguments[-1]) if arguments else hint


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
