"""Amazon SNS."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Service

TOPIC = ResourceKind("topic", "sns", ("topic",), admits_anonymous=True)


def _list_topics(caller: Calls) -> Listed:
    topics = caller.listed("sns list_topics", "Topics")
    for topic in topics:
        topic["Policy"] = caller.one("sns get_topic_attributes", TopicArn=topic["TopicArn"])["Attributes"].get("Policy")
    yield "Topics", topics


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Topics"):
        arn = item["TopicArn"]
        yield replace(resource_from(responses, TOPIC, arn, re.split("[:/]", arn)[-1], item), tags=None)


SERVICE = Service(
    "SNS",
    {},
    kinds=(TOPIC,),
    clients=("sns",),
    regional=(_list_topics,),
    keys=("Topics",),
    parse=_parse,
)
