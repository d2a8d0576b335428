"""Amazon SQS."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.listing import IN_PAGES, Calls, Listed
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Service, Unmodelled

QUEUE = ResourceKind("queue", "sqs", ("queue",), admits_anonymous=True)


def _list_queues(caller: Calls) -> Listed:
    urls, wanted = caller.listed("sqs list_queues", "QueueUrls", **IN_PAGES), ["QueueArn", "Policy"]
    found = (caller.one("sqs get_queue_attributes", QueueUrl=url, AttributeNames=wanted)["Attributes"] for url in urls)
    yield "Queues", [{"Policy": None} | attributes for attributes in found]


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Queues"):
        arn = item["QueueArn"]
        yield replace(resource_from(responses, QUEUE, arn, re.split("[:/]", arn)[-1], item), tags=None)


SERVICE = Service(
    "SQS",
    {
        "sqs.Queue": Unmodelled("let another account in by its policy", holds_data=True),
    },
    kinds=(QUEUE,),
    clients=("sqs",),
    regional=(_list_queues,),
    keys=("Queues",),
    parse=_parse,
)
