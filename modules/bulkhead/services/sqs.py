"""Amazon SQS: queues and their policies."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.listing import IN_PAGES, Calls, Listed
from bulkhead.services.base.own_policies import last_part, own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

QUEUE = ResourceKind("queue", "sqs", ("queue",), admits_anonymous=True)

_DEFAULT_RETENTION_SECONDS = 4 * 24 * 3600
_SAME_ACCOUNT = "A dead-letter queue must be in the same account as its source."


def _queue(plan: Plan, resource: PlannedResource) -> None:
    plan.add(resource, "Queues", {"QueueArn": resource["arn"], "Policy": None})
    plan.state(resource, own_policy(QUEUE, resource["arn"], resource["policy"]))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    *_, account, name = required(resource, "queueUrl").split("/")
    arn = f"arn:aws:sqs:{resource.region}:{account}:{name}"
    plan.state(resource, own_policy(QUEUE, arn, required(resource, "policy")))


def _list_queues(caller: Calls) -> Listed:
    urls, wanted = caller.listed("sqs list_queues", "QueueUrls", **IN_PAGES), ["QueueArn", "Policy"]
    found = (caller.one("sqs get_queue_attributes", QueueUrl=url, AttributeNames=wanted)["Attributes"] for url in urls)
    yield "Queues", [{"Policy": None} | attributes for attributes in found]


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Queues"):
        arn = item["QueueArn"]
        yield replace(resource_from(responses, QUEUE, arn, last_part(arn), item), tags=None)


SERVICE = Service(
    "SQS",
    {
        "sqs.Queue": Modelled(
            _queue,
            holds_data=True,
            id="https://sqs.{region}.amazonaws.com/{account}/{name}",
            arn="sqs:{region}:{account}:{name}",
            outputs=lambda made: {"url": made["id"]},
            expiry=lambda inputs: {"messages": inputs.get("messageRetentionSeconds") or _DEFAULT_RETENTION_SECONDS},
            despite=("redriveAllowPolicy", "redrivePolicy"),
        ),
        "sqs.QueuePolicy": Modelled(_policy),
        "sqs.RedriveAllowPolicy": Harmless(_SAME_ACCOUNT, despite=("redriveAllowPolicy",)),
        "sqs.RedrivePolicy": Harmless(_SAME_ACCOUNT, despite=("redrivePolicy",)),
    },
    kinds=(QUEUE,),
    clients=("sqs",),
    regional=(_list_queues,),
    keys=("Queues",),
    parse=_parse,
)
