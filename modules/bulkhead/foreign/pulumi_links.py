"""Put the made-up IDs of a preview's new resources into the inputs that refer to them.

A preview has only a mark where such an ID will be, and a list of the resources that each top-level input depends on.
An ID is put in only where those leave no choice: the input's name says which type it takes, the dependencies have just
as many resources of that type as it has marks, and no other new resource could be the source. Any other stays unknown.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from bulkhead.services.base.planned import UNKNOWN, PlannedResource

_REFERENCE = re.compile(r"(.*?)(Id|Arn|Name|Url)?s?")
# These inputs name a resource, though they have no suffix that says so.
_BARE = frozenset(
    {"cluster", "function", "group", "instance", "networkInterface", "repository", "role", "user"}
    | {"iamInstanceProfile", "securityGroup", "subnet"}
)
# These inputs take a type whose name is not the end of their own.
_ALSO_TAKES = {
    "allocation": ("Eip",),
    "fileSystem": ("LustreFileSystem", "OntapFileSystem", "OpenZfsFileSystem", "WindowsFileSystem"),
    "gateway": ("InternetGateway", "VpnGateway"),
    "prefixList": ("ManagedPrefixList",),
    "transitGatewayAttachment": ("PeeringAttachment", "VpcAttachment"),
}
_TAKES_AN_ARN = re.compile(r"(?:^a|A)rns?$|Actions$")
_ARN_START = re.compile(r"arn:[\w-]+:[\w-]+:[\w-]*:\d{12}:")

_Hole = tuple[Any, Any, str]
"""A hole is a list or an object, the index or the key of an unknown value in it, and the name of that input."""


def link(kind: str, inputs: dict[str, Any], key: str, sources: Sequence[PlannedResource]) -> None:
    """Fill in what is certain of one input, given the new resources that it depends on."""
    holes: dict[str, list[_Hole]] = defaultdict(list)
    for hole in _holes(inputs, key, key):
        holes[hole[2]].append(hole)
    offers = {name: [_offer(kind, name, source) for source in sources] for name in holes}
    if not all(any(offered[index] for offered in offers.values()) for index in range(len(sources))):
        return
    for name, places in holes.items():
        values = [value for value in offers[name] if value]
        containers = Counter(id(container) for container, _, _ in places)
        if len(values) == 1:
            values *= len(places)
        elif len(values) != len(places) or len(containers) > 1:  # In one list, it does not matter which is which.
            continue
        for (container, place, _), value in zip(places, values, strict=True):
            container[place] = value


def _holes(container: Any, place: Any, name: str) -> Iterator[_Hole]:
    value = container[place]
    if isinstance(value, dict):
        for key in value:
            yield from _holes(value, key, key)
    elif isinstance(value, list):
        for index in range(len(value)):
            yield from _holes(value, index, name)
    elif value == UNKNOWN and (isinstance(container, list) or not name.endswith("s")):  # A whole list may have more.
        yield container, place, name


def _offer(kind: str, name: str, source: PlannedResource) -> str | None:
    """Return the value that an input of this name takes from a resource, or None if it could be several or none."""
    if output := _output_taken(kind, name, source.type):
        return source.id if output == "id" else source[output]
    # An input may take the property of its own name, as a default route table's ID is taken from its VPC.
    if name.endswith("Id") and [key for key in source.values if key.lower().endswith(name.lower())] == [name]:
        return str(source[name])
    # Whichever of its ARNs is taken, it is of that resource's account.
    start = _ARN_START.match(str(source["arn"])) if _TAKES_AN_ARN.search(name) else None
    return start[0] + UNKNOWN if start else None


@cache
def _output_taken(kind: str, name: str, source_type: str) -> str | None:
    """Return which output identifies a resource to an input whose name says that it takes that type."""
    stem, suffix = _REFERENCE.fullmatch(name).groups()  # type: ignore[union-attr]  # It matches any text.
    type_name = source_type.rpartition(".")[2].removesuffix("V2")
    if not (stem.lower().endswith(type_name.lower()) or type_name in _ALSO_TAKES.get(stem, ())):
        return None
    if type_name == "Bucket" and suffix != "Arn":  # A bucket's ID is its name.
        return "id"
    if suffix is None and stem not in _BARE:
        return None
    if suffix == "Arn" or (kind, name) == ("lambda.Function", "role"):
        return "arn"
    return "name" if suffix == "Name" else "id"
