"""Planned resources as plain data, and the builder that turns them into responses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from bulkhead.estate.model import Gap
from bulkhead.estate.responses import Item


@dataclass(frozen=True, slots=True)
class PlannedResource:
    """One AWS resource as a Pulumi program declares it, or as Pulumi's state records it."""

    stack: str
    type: str
    """This is the short form of the type, such as ec2.Vpc."""
    name: str
    id: str
    account: str
    region: str
    values: dict[str, Any]
    """These are the inputs, with placeholders for the values that AWS would add, such as IDs."""
    urn: str
    inputs: dict[str, Any]
    made_up: list[str]
    """These are the parts of the placeholders that would change if the resource were replaced."""
    former_urns: list[str]
    """These are the URNs that the resource's aliases give it."""
    depends_on: dict[str, list[str]]
    """This maps each input to the URNs of the resources that it comes from."""
    ignored: list[str]
    """This and the next four fields are Pulumi's resource options, from `ignore_changes` to `retain_on_delete`."""
    replaced_on: list[str]
    deleted_first: bool
    protected: bool
    retained: bool
    existing: bool = False
    """If this is true, the program only reads the resource, and does not manage it."""

    def __getitem__(self, key: str) -> Any:
        return self.values.get(key)

    @property
    def tags(self) -> list[Item]:
        """Return the tags in the form that AWS's responses have."""
        tags = self["tagsAll"] if isinstance(self["tagsAll"], dict) else {}  # Secret tags are text, and not a mapping.
        return [{"Key": key, "Value": value} for key, value in tags.items()]


class ResponseBuilder:
    """The responses that are being built from a plan, with the resources that have not been translated yet."""

    def __init__(self, resources: Iterable[PlannedResource]) -> None:
        self.unread: dict[str, list[PlannedResource]] = defaultdict(list)
        for resource in resources:
            self.unread[resource.type].append(resource)
        self.items: dict[tuple[str, str, str], list[Item]] = defaultdict(list)
        self.gaps: list[Gap] = []
        self._known: dict[str, Item] = {}

    def take(self, *types: str) -> Iterator[PlannedResource]:
        """Yield the resources of these types, and mark the types as translated."""
        for kind in types:
            yield from self.unread.pop(kind, ())

    def add(self, resource: PlannedResource, key: str, item: Item, *names: str) -> Item:
        """Add an item to the response under `key`, and return it.

        Other resources can then find it by any of `names`.
        """
        self.items[resource.account, resource.region, key].append(item)
        self._known |= dict.fromkeys(names, item)
        return item

    def parts(self, kind: str, field: str, prefix: str = "") -> Iterator[tuple[PlannedResource, Item]]:
        """Yield each resource of a type with the item that it is a part of, such as a route with its table.

        The resource's `field` names that item. `prefix` is put before a name that is not unique by itself, and
        `{account}` in it stands for the resource's account.
        """
        for resource in self.take(kind):
            if item := self.known(resource, prefix.format(account=resource.account) + str(resource[field])):
                yield resource, item

    def known(self, user: PlannedResource, name: str) -> Item | None:
        """Return the item that `user` refers to by `name`. If the plan lacks it, record a gap and return None."""
        if name not in self._known:
            self.gaps.append(
                Gap(user.account, name, f"{user.type} {user.name} refers to it, but it is not in the plan")
            )
        return self._known.get(name)
