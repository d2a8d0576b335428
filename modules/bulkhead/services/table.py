"""The one table of resource types, which is joined from the modules beside this one. Its default is unmodelled."""

import importlib
import pkgutil
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import FACTS_KEY
from bulkhead.services.base.types import ResourceType, Service, Unmodelled

NOT_REVIEWED = Unmodelled("do anything, as nobody has reviewed this type", holds_data=True)


def _services_in(folder: Path, package: str) -> list[Service]:
    names = (module.name for module in pkgutil.iter_modules([str(folder)]) if not module.ispkg)
    return [importlib.import_module(f"{package}.{name}").SERVICE for name in names if name != "table"]


def _in_order(services: list[Service]) -> list[Service]:
    by_name = {service.name: service for service in services}
    order = TopologicalSorter({service.name: service.after for service in services}).static_order()
    # Any service may run something in a subnet, so subnets are read before all else.
    return [by_name[name] for name in dict.fromkeys(["VPC", *order])]


SERVICES = _in_order(_services_in(Path(__file__).parent, "bulkhead.services"))
"""These services have readers. A plan is read in this order."""
REVIEWED = _services_in(Path(__file__).with_name("reviewed"), "bulkhead.services.reviewed")
"""These groups of services have none: each of their types is harmless or unmodelled."""

TYPES = {name: kind for service in (*REVIEWED, *SERVICES) for name, kind in service.types.items()}
KINDS: dict[str, ResourceKind] = {kind.name: kind for service in SERVICES for kind in service.kinds}
KEYS = frozenset({FACTS_KEY, *(key for service in SERVICES for key in service.keys)})
"""The parser reads these top-level keys of responses."""
NETWORK_KEYS = frozenset(key for service in SERVICES if service.bears_on_the_network for key in service.keys)
"""The responses under these can affect where a packet goes."""


def lookup(name: str) -> ResourceType:
    """Return what is known of the type with this short name."""
    return TYPES.get(name, NOT_REVIEWED)


@cache
def service_of(name: str) -> Service | None:
    """Return the service that has the type with this short name, or None if nobody has reviewed it."""
    return next((service for service in (*SERVICES, *REVIEWED) if name in service.types), None)
