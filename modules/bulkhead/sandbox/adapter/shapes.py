"""The type of a value, with its names on both sides: Terraform's in `fields`, and Pulumi's in `key`."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["string", "number", "bool", "dynamic", "list", "set", "map", "object"]


@dataclass(frozen=True)
class Shape:
    kind: Kind
    items: "Shape | None" = None
    fields: "dict[str, Field]" = field(default_factory=dict)
    single: bool = False
    """A list of at most one item, which Pulumi shows as the item itself."""

    @property
    def item(self) -> "Shape":
        assert self.items is not None
        return self.items


@dataclass(frozen=True)
class Field:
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
    """A resource, a data source or the provider's own configuration."""

    type_name: str
    version: int
    shape: Shape
