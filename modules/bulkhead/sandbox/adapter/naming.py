"""Join Terraform's schema to the pulumi-aws SDK, whose annotations give Pulumi's names and shapes."""

import collections.abc
import importlib
import json
import re
import typing
from collections.abc import Collection, Iterator
from typing import Any

import pulumi

from bulkhead.deploy import pulumi_internals
from bulkhead.sandbox.adapter.shapes import Field, Shape

PROVIDER_TOKEN = "pulumi:providers:aws"

# Most types are aws_MODULE_NAME. These modules use other prefixes too, and these types follow no rule.
_PREFIXES = {"ec2": ("ec2", ""), "index": ("",), "rds": ("rds", "db"), "alb": ("lb",), "cfg": ("config",)}
_IRREGULAR = {"lb.LoadBalancer": "aws_lb", "alb.LoadBalancer": "aws_lb", "cloudtrail.Trail": "aws_cloudtrail"}

_SINGLE, _LIST, _SET, _MAP, _GROUP = range(1, 6)  # These are Schema.NestedBlock.NestingMode.


def module_of(token: str) -> str:
    """Return the SDK module that a type token belongs to, such as `ec2`."""
    return "index" if token == PROVIDER_TOKEN else re.split("[:/]", token)[1]


def sdk_classes(module: str) -> Iterator[tuple[str, bool, type]]:
    """Yield the name of each resource and function in a module, whether it is a function, and its class."""
    package = "pulumi_aws" if module == "index" else f"pulumi_aws.{module}"
    for name, member in pulumi_internals.sdk_members(package).items():
        if type(member) is not type:  # `isinstance` would load the SDK's lazy modules.
            continue
        if issubclass(member, pulumi.CustomResource):
            yield name, False, member
        elif function := re.fullmatch("Get(.+)Result", name):
            yield f"get{function[1]}", True, member


def provider_class() -> type:
    return typing.cast(type, importlib.import_module("pulumi_aws").ProviderArgs)


def terraform_name(module: str, name: str, known: Collection[str]) -> str | None:
    """Return Terraform's name, among those `known`, for a resource or a function of the SDK."""
    name = name.removeprefix("get")
    by_letters = {_letters(type_name): type_name for type_name in known}
    guesses = [_letters(f"aws{prefix}{name}") for prefix in _PREFIXES.get(module, (module,))]
    return _IRREGULAR.get(f"{module}.{name}") or next(
        (by_letters[guess] for guess in guesses if guess in by_letters), None
    )


def block_shape(block: Any, cls: Any) -> Shape:
    """Return the shape of a block of Terraform's schema, with the names that the SDK's class gives its fields."""
    names = [attribute.name for attribute in block.attributes] + [nested.type_name for nested in block.block_types]
    keys = _keys(names, cls)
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
    """Return the shape of a cty type, which is given in JSON, such as "string" or ["list", ["object", {...}]]."""
    if isinstance(declared, str):
        return Shape(declared)  # type: ignore[arg-type]
    kind, inner = declared[:2]
    if kind == "object":
        keys = _keys(list(inner), hint)
        fields = {name: Field(key, _value_shape(inner[name], hint)) for name, (key, hint) in keys.items()}
        return Shape(kind, fields={name: fields[name] for name in inner})
    return Shape(kind, _value_shape(inner, _item_hint(hint)), single=kind != "map" and _is_single(hint))


def _keys(names: list[str], cls: Any) -> dict[str, tuple[str, Any]]:
    """Return Pulumi's key and annotation for each of Terraform's names. Pulumi puts lists in the plural."""
    annotations = pulumi_internals.property_types(cls) if isinstance(cls, type) else {}
    unclaimed = {_letters(key): (key, hint) for key, hint in annotations.items()}
    keys = {name: unclaimed.pop(_letters(name)) for name in names if _letters(name) in unclaimed}
    for name in names:
        if name not in keys:
            word = _letters(name)
            forms = (f"{word}s", f"{word}es", f"{word[:-1]}ies", word.removesuffix("s"))
            camel = re.sub("_(.)", lambda match: match[1].upper(), name)
            keys[name] = next((unclaimed.pop(form) for form in forms if form in unclaimed), (camel, None))
    return keys


def _is_single(hint: Any) -> bool:
    return hint is not None and typing.get_origin(hint) not in (list, collections.abc.Sequence)


def _item_hint(hint: Any) -> Any:
    arguments = typing.get_args(hint)
    return pulumi_internals.unwrap_type(arguments[-1]) if arguments else hint


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
