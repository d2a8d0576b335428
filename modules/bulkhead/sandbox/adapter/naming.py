"""Join Terraform's schema to the pulumi-aws SDK, whose annotations give Pulumi's names and shapes."""

import collections.abc
import importlib
import json
import keyword
import re
import typing
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import pulumi

from bulkhead.deploy import pulumi_internals
from bulkhead.foreign.terraform_names import camel_case, terraform_types
from bulkhead.sandbox.adapter.shapes import Field, Shape

PROVIDER_TOKEN = "pulumi:providers:aws"

# Most of Terraform's names are aws_MODULE_NAME. These modules use other prefixes too.
_PREFIXES = {
    "amp": ("prometheus",),
    "bcmdata": ("bcmdataexports",),
    "cfg": ("config",),
    "cloudcontrol": ("cloudcontrolapi",),
    "costexplorer": ("ce",),
    "directconnect": ("dx",),
    "ec2": ("",),
    "ec2transitgateway": ("ec2",),
    "elb": ("",),
    "index": ("",),
    "macie": ("macie2",),
    "opensearchingest": ("osis",),
    "rds": ("db",),
    "resourceexplorer": ("resourceexplorer2",),
    "route53recoverycontrol": ("route53recoverycontrolconfig",),
    "s3": ("s3bucket",),
    "serverlessrepository": ("serverlessapplicationrepository",),
    "sqs": ("sqsqueue",),
}
_RENAMED = {"api_id": "restapi", "routing_rule": "routingruledetails"}

_SINGLE, _LIST, _SET, _MAP, _GROUP = range(1, 6)  # These are Schema.NestedBlock.NestingMode.


def module_of(token: str) -> str:
    """Return the SDK module that a type token belongs to, such as `ec2`."""
    return "index" if token == PROVIDER_TOKEN else re.split("[:/]", token)[1]


def sdk_classes(module: str) -> Iterator[tuple[str, bool, type]]:
    """Yield the name of each resource and function in a module, whether it is a function, and its class."""
    package = "pulumi_aws" if module == "index" else f"pulumi_aws.{module}{'_' * keyword.iskeyword(module)}"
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
    name = name.removeprefix("get")  # A function is mostly named after a resource.
    listed = terraform_types().get(f"{module}.{name}")
    return listed if listed in known else guess_terraform_name(module, name, known)


def guess_terraform_name(module: str, name: str, known: Collection[str]) -> str | None:
    """Return the name, among those `known`, that the usual rules give a member of the SDK."""
    by_letters = {_letters(type_name): type_name for type_name in known}
    guesses = (_letters(f"aws{prefix}{name}") for prefix in (module, *_PREFIXES.get(module, ())))
    return next((by_letters[guess] for guess in guesses if guess in by_letters), None)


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


def pulumi_keys(names: Sequence[str], known: Iterable[str]) -> dict[str, str]:
    """Return Pulumi's key, among those `known`, for each of Terraform's names that has one. Lists are in the plural."""
    unclaimed = {_letters(key): key for key in known}
    keys = {name: unclaimed.pop(_letters(name)) for name in names if _letters(name) in unclaimed}
    for name in (name for name in names if name not in keys):
        word = _letters(name)
        plurals = (f"{word}s", f"{word}es", f"{word[:-1]}ies", f"{word[:-2]}ices", f"{word[:-2]}a", f"{word[:-2]}es")
        singulars = (word.removesuffix("s"), word.removesuffix("es"), f"{word[:-3]}y")
        if form := next((form for form in (*plurals, *singulars) if form in unclaimed), None):
            keys[name] = unclaimed.pop(form)
    # Pulumi shortens a few names, such as rest_api_id to restApi and alarm_name to name.
    for name in (name for name in names if name not in keys and "_" in name):
        forms = (_letters(name.rpartition("_")[0]), _letters(name.partition("_")[2]), name.rpartition("_")[2])
        if form := next((form for form in (_RENAMED.get(name), *forms) if form in unclaimed), None):
            keys[name] = unclaimed.pop(form)
    return keys


def _keys(names: list[str], cls: Any) -> dict[str, tuple[str, Any]]:
    """Return Pulumi's key and annotation for each of Terraform's names."""
    annotations = pulumi_internals.property_types(cls) if isinstance(cls, type) else {}
    keys = pulumi_keys(names, annotations)
    return {name: (keys.get(name) or camel_case(name), annotations.get(keys.get(name, ""))) for name in names}


def _is_single(hint: Any) -> bool:
    return hint is not None and typing.get_origin(hint) not in (list, collections.abc.Sequence)


def _item_hint(hint: Any) -> Any:
    arguments = typing.get_args(hint)
    return pulumi_internals.unwrap_type(arguments[-1]) if arguments else hint


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
