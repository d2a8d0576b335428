"""CloudTrail's LookupEvents call."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from moto.core.exceptions import ServiceException

from bulkhead.sandbox.cloud.audit import ledger
from bulkhead.sandbox.cloud.audit.records import TrailRecord

_PAGE = 50
_OF_THE_EVENT = ("AccessKeyId", "EventId", "EventName", "EventSource", "ReadOnly", "Username")
_NAMES = re.compile(r"(Arn|Id|Identifier|Name|^bucket)s?$", re.I)


def events(account: str, region: str, asked: dict[str, Any]) -> dict[str, Any]:
    """Return one page of the events that match a request."""
    key, value = _attribute(asked)
    start, end, limit = _moment(asked.get("StartTime")), _moment(asked.get("EndTime")), asked.get("MaxResults", _PAGE)
    if start and end and start > end:
        raise ServiceException("InvalidTimeRangeException", "The start time must not be after the end time.")
    if not 1 <= limit <= _PAGE:
        raise ServiceException("InvalidMaxResultsException", f"MaxResults must be between 1 and {_PAGE}.")
    if not (token := asked.get("NextToken", "0")).isdecimal():
        raise ServiceException("InvalidNextTokenException", "The token is not one that this call gave.")

    found: list[TrailRecord] = []
    for number, text in () if asked.get("EventCategory") else ledger.history(account, region):
        # The sandbox has no Insights events.
        if number > int(token) > 0 or json.dumps(value)[1:-1] not in text:
            continue
        record = json.loads(text)
        event = _event(record, text)
        if start and event["EventTime"] < start.replace(microsecond=0):
            break
        if (not end or event["EventTime"] <= end) and (not key or value in _values(key, event, record)):
            if len(found) == limit:
                return {"Events": found, "NextToken": str(number)}
            found.append(event)
    return {"Events": found}


def _attribute(asked: dict[str, Any]) -> tuple[str, str]:
    """Return the key and the value of the first lookup attribute, which is the only one that AWS uses."""
    if not (given := asked.get("LookupAttributes")):
        return "", ""
    key, value = given[0].get("AttributeKey"), given[0].get("AttributeValue")
    if key not in (*_OF_THE_EVENT, "ResourceName", "ResourceType") or not value:
        raise ServiceException("InvalidLookupAttributesException", f"{key} is not a lookup attribute, or has no value.")
    return key, value


def _moment(given: datetime | None) -> datetime | None:
    return given and given.replace(tzinfo=given.tzinfo or UTC)


def _event(record: TrailRecord, text: str) -> TrailRecord:
    who = record["userIdentity"]
    return {
        "EventId": record["eventID"],
        "EventName": record["eventName"],
        "ReadOnly": str(record["readOnly"]).lower(),
        "AccessKeyId": who.get("accessKeyId"),
        "EventTime": datetime.fromisoformat(record["eventTime"]),
        "EventSource": record["eventSource"],
        "Username": who.get("arn", "").rpartition("/")[2] or None,
        "Resources": [
            {"ResourceType": resource["type"], "ResourceName": _name(resource["ARN"])}
            for resource in record["resources"]
        ],
        "CloudTrailEvent": text,
    }


def _name(arn: str) -> str:
    _, _, service, _, _, resource = arn.split(":", 5)
    return resource.rpartition("/")[2] if service in ("ec2", "iam", "route53", "s3") else arn


def _values(key: str, event: TrailRecord, record: TrailRecord) -> list[str]:
    if key in _OF_THE_EVENT:
        return [event[key]]
    listed = [resource[key] for resource in event["Resources"]]
    if key == "ResourceType":
        return listed
    return [*listed, *_names([record["resources"], record["requestParameters"], record["responseElements"]])]


def _names(value: Any, field: str = "") -> Iterator[str]:
    """Yield the IDs and names in a value, so that the call which created a resource is found by its answer."""
    if isinstance(value, dict):
        yield from (name for its_field, item in value.items() for name in _names(item, its_field))
    elif isinstance(value, list):
        yield from (name for item in value for name in _names(item, field))
    elif isinstance(value, str) and _NAMES.search(field):
        yield value
