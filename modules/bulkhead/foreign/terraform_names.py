"""Pulumi's names and shapes for the AWS provider's Terraform types, from a table that tools/terraform_names.py writes.

The table lists only what does not follow from the rule: a field's name is its own in camelCase, it is a plain input,
and an object directly under it is a map whose keys are the user's.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

TABLE = Path(__file__).with_suffix(".json")
OTHER_PROVIDERS = "terraform:"
"""A type that Pulumi's AWS provider lacks keeps Terraform's name after this prefix."""

TRAITS = {
    "1": "is_single",
    "b": "is_object",
    "c": "is_computed",
    "l": "is_list",
    "m": "is_map",
    "o": "is_output",
    "r": "is_required",
    "u": "is_unordered",
    "x": "is_sensitive",
}
"""The table spells each trait of a field with one letter."""


@dataclass(frozen=True, slots=True)
class Attribute:
    """An attribute or a nested block of a Terraform type. `key` is Pulumi's name for it."""

    key: str
    members: "Attributes"
    is_single: bool = False
    """Terraform has a list of at most one item, where Pulumi has the item itself."""
    is_object: bool = False
    """It is one block, and not a list of them."""
    is_computed: bool = False
    """The provider chooses its value if the configuration does not."""
    is_list: bool = False
    """It is a list or a set of plain values."""
    is_map: bool = False
    """It is a list of maps, whose keys are the user's."""
    is_output: bool = False
    """Only the provider sets it."""
    is_required: bool = False
    """It is a list that must be given, so an empty one means something."""
    is_unordered: bool = False
    """It is a set of blocks, so a plan does not keep the configuration's order."""
    is_sensitive: bool = False


class Attributes(dict[str, Attribute]):
    """The attributes of one block, by Terraform's names. Each is worked out when it is first asked for."""

    def __init__(self, listed: dict[str, str]) -> None:
        super().__init__()
        self._listed = listed

    def __missing__(self, name: str) -> Attribute:
        letters, key, block = (*self._listed.get(name, "").split(":"), "", "")[:3]
        traits = {TRAITS[letter]: True for letter in letters}
        self[name] = Attribute(key or camel_case(name), _block(block), **traits)
        return self[name]


def camel_case(name: str) -> str:
    """Return the name that Pulumi gives a field by the rule, such as `cidrBlock` for `cidr_block`."""
    first, *others = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in others)


@cache
def table() -> dict[str, Any]:
    """Return the whole table."""
    loaded: dict[str, Any] = json.loads(TABLE.read_bytes())
    return loaded


@cache
def pulumi_type(terraform_type: str) -> tuple[str, Attributes]:
    """Return the short name of a resource type, such as ec2.Vpc for aws_vpc, and its attributes."""
    short_name, block = table()["resources"].get(terraform_type, (None, ""))
    return short_name or OTHER_PROVIDERS + terraform_type, _block(block)


def policy_document() -> Attributes:
    """Return the attributes of the data source aws_iam_policy_document."""
    return _block(table()["policy_document"])


@cache
def terraform_types() -> dict[str, str]:
    """Return Terraform's name for each of Pulumi's short names."""
    aliases: dict[str, str] = table()["aliases"]
    return {short_name: name for name, (short_name, _) in table()["resources"].items()} | aliases


@cache
def _block(digest: str) -> Attributes:
    return Attributes(table()["blocks"].get(digest, {}))
