"""Read the estate from a plan, by working out what AWS would answer once the planned resources exist.

Pulumi's resources are cut differently from AWS's responses. A route is a resource of its own in a plan, but an entry of
its table in a response; and AWS gives every VPC a main route table that no plan mentions. The modules of `services`
translate the modelled types. Every other resource is either harmless, or is recorded as one that was not judged.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bulkhead.services import table
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import FACTS_KEY, Coverage, Response, Responses, UnjudgedResource
from bulkhead.services.base.types import Harmless, Modelled, ResourceType, Unmodelled

_ACCOUNT_IN_ARN = re.compile(r"arn:aws[\w-]*:[\w-]+:[\w-]*:(\d{12}):")
_SECRET = re.compile(r"\[secret \w+\]")


def responses(resources: Sequence[PlannedResource]) -> Responses:
    """Return the responses that AWS would give if these resources existed."""
    plan, unjudged, harmless = Plan(resources), list[UnjudgedResource](), 0
    modelled = (name for service in table.SERVICES for name in service.types if name in plan.by_type)
    for name in dict.fromkeys([*modelled, *plan.by_type]):
        kind = table.lookup(name)
        for resource in plan.by_type[name]:
            if resource.existing and not isinstance(kind, Modelled):
                continue
            if reason := _why_unmodelled(kind, resource):
                unjudged.append(_unjudged(resource, reason, is_modelled=False))
            elif isinstance(kind, Harmless):
                harmless += 1
            # What can be read of a resource is judged, even if one of its settings is not modelled.
            if isinstance(kind, Modelled) and (flaw := _read(kind, plan, resource)) and not reason:
                unjudged.append(_unjudged(resource, flaw, is_modelled=True))

    found = Responses(_responses(plan, resources))
    counted = sum(not resource.existing or isinstance(table.lookup(resource.type), Modelled) for resource in resources)
    found.unjudged, found.coverage = unjudged, Coverage(counted - harmless - len(unjudged), harmless, len(unjudged))
    return found


def _responses(plan: Plan, resources: Sequence[PlannedResource]) -> Iterator[Response]:
    places = [(resource.account, resource.region) for resource in resources if resource.account]
    for place in dict.fromkeys([*places, *(key[:2] for key in plan.items)]):
        for key in sorted(table.KEYS - {FACTS_KEY}):
            yield Response(key, plan.items[*place, key], *place, "the plan")
        yield Response(FACTS_KEY, [{"Facts": plan.facts[place]}], *place, "the plan")


def _why_unmodelled(kind: ResourceType, resource: PlannedResource) -> str | None:
    if isinstance(kind, Unmodelled):
        return f"it can {kind.risk}"
    if given := next((path for path in kind.unless if _is_set(resource.inputs, path.split("."))), None):
        return f"it sets {given}, which is not modelled"
    if isinstance(kind, Harmless) and resource.account:
        named = set(_ACCOUNT_IN_ARN.findall(json.dumps(resource.inputs))) - {resource.account}
        return f"it names a resource of the account {min(named)}, to which it may send data" if named else None
    return None


def _is_set(value: Any, path: Sequence[str]) -> bool:
    if isinstance(value, list):
        return any(_is_set(member, path) for member in value)
    return _is_set(value.get(path[0]), path[1:]) if path and isinstance(value, dict) else bool(value)


def _read(kind: Modelled, plan: Plan, resource: PlannedResource) -> str | None:
    """Add a resource to the plan's responses, or return why it cannot be judged."""
    try:
        kind.read(plan, replace(resource, values=_PartlyKnown(resource)) if resource.unknown else resource)
    except CannotReadError as error:
        return str(error)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        return "an input that it needs is missing, is secret, or is not as the provider takes it"
    return None


class _PartlyKnown(dict[str, Any]):
    """A resource's values, which stop a reader that takes an unknown one, so that it cannot pass for absent."""

    def __init__(self, resource: PlannedResource) -> None:
        super().__init__(resource.values)
        self._unknown = resource.unknown

    def __getitem__(self, key: str) -> Any:
        if key in self._unknown:
            raise CannotReadError(f"its {key} is not known until it is deployed")
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None, /) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def _unjudged(resource: PlannedResource, reason: str, *, is_modelled: bool) -> UnjudgedResource:
    # The provider's default tags are not the resource's own, and a secret's digest differs from run to run.
    inputs = json.dumps({key: value for key, value in resource.inputs.items() if key != "tagsAll"}, sort_keys=True)
    digest = hashlib.sha256(_SECRET.sub("[secret]", inputs).encode()).hexdigest()
    service = table.service_of(resource.type)
    bears_on_the_network = service is None or service.bears_on_the_network
    return UnjudgedResource(
        resource.account, resource.type, resource.name, reason, digest, is_modelled, bears_on_the_network
    )
