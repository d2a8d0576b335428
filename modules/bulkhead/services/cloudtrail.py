"""AWS CloudTrail: trails, what their selectors record, and where they write."""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service

# A trail may leave out these very busy sources and still be complete. A basic selector can leave out no other.
_BUSY_SOURCES = {"kms.amazonaws.com", "rdsdata.amazonaws.com"}
_OPERATORS = {
    "equals": "Equals",
    "notEquals": "NotEquals",
    "startsWiths": "StartsWith",
    "notStartsWiths": "NotStartsWith",
    "endsWiths": "EndsWith",
    "notEndsWiths": "NotEndsWith",
}


def omitted_events(trail: Item) -> list[str]:
    """Return which of management's "reads" and "writes" a trail leaves out. With no selectors it records both."""
    basic, advanced = trail.get("EventSelectors") or (), trail.get("AdvancedEventSelectors") or ()
    return [
        events
        for events, only, read_only in (("reads", "ReadOnly", "true"), ("writes", "WriteOnly", "false"))
        if (basic or advanced)
        and not any(_basic_records(selector, only) for selector in basic)
        and not any(_advanced_records(selector["FieldSelectors"], read_only) for selector in advanced)
    ]


def _basic_records(selector: Item, only: str) -> bool:
    is_included = selector.get("IncludeManagementEvents") is not False
    return is_included and (selector.get("ReadWriteType") or "All") in ("All", only)


def _advanced_records(fields: list[Item], read_only: str) -> bool:
    """Return whether every management event with this value of `readOnly` passes all of a selector's fields."""

    def passes(field: Item) -> bool:
        tests = {operator: set(values) for operator, values in field.items() if operator != "Field" and values}
        if field["Field"] == "eventSource":
            return tests.keys() == {"NotEquals"} and tests["NotEquals"] <= _BUSY_SOURCES
        wanted = {"eventCategory": "Management", "readOnly": read_only}.get(field["Field"])
        return tests.keys() == {"Equals"} and wanted in tests["Equals"]

    return all(map(passes, fields))


def _delivery(trail: Item) -> Transfer:
    name = trail["TrailARN"].rpartition("/")[2]
    return Transfer(f"trail {name}", "log", f"arn:aws:s3:::{trail['S3BucketName']}")


def _field_selector(given: Item) -> Item:
    return {"Field": given["field"]} | {operator: given.get(name) for name, operator in _OPERATORS.items()}


def _trail(plan: Plan, resource: PlannedResource) -> None:
    trail = {
        "TrailARN": resource["arn"],
        "S3BucketName": resource["s3BucketName"],
        "KmsKeyId": resource["kmsKeyId"],
        "IsOrganizationTrail": resource["isOrganizationTrail"],
        "IsMultiRegionTrail": resource["isMultiRegionTrail"],
        "IsLogging": resource["enableLogging"] is not False,
        "EventSelectors": [
            {
                "IncludeManagementEvents": given.get("includeManagementEvents"),
                "ReadWriteType": given.get("readWriteType"),
            }
            for given in resource["eventSelectors"] or ()
        ],
        "AdvancedEventSelectors": [
            {"FieldSelectors": list(map(_field_selector, given["fieldSelectors"]))}
            for given in resource["advancedEventSelectors"] or ()
        ],
    }
    plan.state(resource, _delivery(plan.add(resource, "trailList", trail)))


def _list_trails(caller: Calls) -> Listed:
    trails = caller.listed("cloudtrail describe_trails", "trailList", includeShadowTrails=False)
    for trail in trails:
        trail["IsLogging"] = caller.one("cloudtrail get_trail_status", Name=trail["TrailARN"])["IsLogging"]
        if trail.get("HasCustomEventSelectors"):
            trail |= caller.one("cloudtrail get_event_selectors", TrailName=trail["TrailARN"])
    yield "trailList", trails
    yield from map(_delivery, trails)


SERVICE = Service(
    "CloudTrail",
    {
        "cloudtrail.Trail": Modelled(
            _trail,
            arn="cloudtrail:{region}:{account}:trail/{name}",
            import_id=by_listing("cloudtrail describe_trails", "trailList", "TrailARN", {"Name": "name"}),
            is_encrypted=lambda resource: resource["kmsKeyId"],
        ),
        "cloudtrail.OrganizationDelegatedAdminAccount": appoints_administrator("cloudtrail.amazonaws.com", "accountId"),
    },
    clients=("cloudtrail",),
    regional=(_list_trails,),
    keys=("trailList",),
)
