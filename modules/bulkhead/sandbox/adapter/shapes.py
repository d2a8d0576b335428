"""The type of a value, with its names on both sides: Terraform's in `fields`, and Pulumi's in `key`."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["string", "number", "bool", "dynamic", "list", "set", "map", "object"]


@dataclass(frozen=True)
class Shape:
    """The type of a value. A collection has `items`, and an object has `fields`."""

    kind: Kind
    items: "Shape | None" = None
    fields: "dict[str, Field]" = field(default_factory=dict)
    single: bool = False
    """Whether it is a list of at most one item, which Pulumi shows as the item itself."""

    @property
    def item(self) -> "Shape":
        assert self.items is not None
        return self.items


@dataclass(frozen=True)
class Field:
    """An attribute or a nested block of an object. `key` is Pulumi's name for it."""

    key: str
    shape: Shape
    block: bool = False
    required: bool = False
    optional: bool = True
    computed: bool = False
    sensitive: bool = False
    write_only: bool = False


@dataclass(frozen=True)
class Schema:
    """The schema of a resource, of a data source or of the provider's own configuration."""

    type_name: str
    version: int
    shape: Shape
