"""Which trails take a record."""

from collections.abc import Callable
from typing import Any

from moto.cloudtrail.models import cloudtrail_backends

from bulkhead.sandbox.cloud.audit.records import GLOBAL_SOURCES, TrailRecord
from bulkhead.sandbox.cloud.permissions.organization import membership

_TESTS: dict[str, Callable[[str, str], bool]] = {
    "Equals": str.__eq__,
    "StartsWith": str.startswith,
    "EndsWith": str.endswith,
}


def logging_now() -> list[Any]:
    """Return every trail, of any account, that is logging."""
    trails = (trail for _, _, backend in cloudtrail_backends.iter_backends() for trail in backend.trails.values())
    return [trail for trail in trails if trail.status.is_logging]


def takes(trail: Any, record: TrailRecord) -> bool:
    """Return whether a trail's scope and event selectors include a record."""
    if trail.account_id != record["recipientAccountId"]:
        member = trail.is_org_trail and membership(record["recipientAccountId"])
        if not member or member.management_account != trail.account_id:
            return False
    if not trail.is_multi_region and trail.region_name != record["awsRegion"]:
        return False
    if record["eventSource"] in GLOBAL_SOURCES and not trail.include_global_service_events:
        return False
    if trail.advanced_event_selectors and not trail.event_selectors:
        return any(
            all(_holds(field, record) for field in selector["FieldSelectors"])
            for selector in trail.advanced_event_selectors
        )
    return any(_selects(selector, record) for selector in trail.event_selectors or [{}])


def _selects(selector: dict[str, Any], record: TrailRecord) -> bool:
    if selector.get("ReadWriteType") == ("WriteOnly" if record["readOnly"] else "ReadOnly"):
        return False
    if record["managementEvent"]:
        excluded = record["eventSource"] in selector.get("ExcludeManagementEventSources", ())
        return selector.get("IncludeManagementEvents", True) and not excluded
    prefixes = tuple(value for group in selector.get("DataResources", ()) for value in group.get("Values", ()))
    return any(f"{resource['ARN']}/".startswith(prefixes) for resource in record["resources"])


def _holds(selector: dict[str, Any], record: TrailRecord) -> bool:
    first, _, rest = selector["Field"].partition(".")
    if first == "resources":
        # A listing is a data event of the objects in its bucket.
        values = [
            resource[rest].replace("S3::Bucket", "S3::Object") for resource in record["resources"] if rest in resource
        ]
    else:
        found = record.get(first, {}).get(rest) if rest else record.get(first)
        values = [] if found is None else [str(found).lower() if isinstance(found, bool) else str(found)]

    def matches(prefix: str) -> bool:
        tests = ((test, wanted) for name, test in _TESTS.items() for wanted in selector.get(prefix + name, ()))
        return any(test(value, wanted) for test, wanted in tests for value in values)

    return (matches("") or not selector.keys() & _TESTS.keys()) and not matches("Not")
