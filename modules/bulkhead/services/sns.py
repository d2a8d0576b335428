"""Amazon SNS: topics, their policies, and where their subscriptions deliver to."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.destinations import destination, is_pager, transfers_at
from bulkhead.services.base.documents import json_object
from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import last_part, own_policy, policy_by_arn, required
from bulkhead.services.base.planned import UNKNOWN, Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

TOPIC = ResourceKind("topic", "sns", ("topic",), admits_anonymous=True)

# These protocols deliver to a person, whose address is left out of reports.
_TO_PEOPLE = {"email": "e-mail", "email-json": "e-mail", "sms": "SMS"}
# An audit's other destinations, a log group and a stream, can only be in the topic's account.
_FINDINGS_BUCKET = "Statement.Operation.Audit.FindingsDestination.S3.Bucket"


def _subscription_fact(topic: str, protocol: str, endpoint: str) -> Transfer:
    if protocol in _TO_PEOPLE:
        place, is_alert = _TO_PEOPLE[protocol], True
    else:
        place, is_alert = destination(endpoint), is_pager(endpoint)
    return Transfer(f"topic {last_part(topic)}", "subscription", place, source=topic, is_alert=is_alert)


def _topic(plan: Plan, resource: PlannedResource) -> None:
    # The default policy admits only the topic's own account, as having none does.
    plan.add(resource, "Topics", {"TopicArn": resource["arn"], "Policy": None})
    plan.state(resource, own_policy(TOPIC, resource["arn"], resource["policy"]))


def _subscription(plan: Plan, resource: PlannedResource) -> None:
    protocol = required(resource, "protocol").lower()
    if protocol in _TO_PEOPLE:
        endpoint = ""
    elif protocol in ("http", "https") and "endpoint" in resource.unknown:  # A webhook's URL is often a secret.
        endpoint = f"{protocol}://{UNKNOWN}"
    else:
        endpoint = required(resource, "endpoint")
    plan.state(resource, _subscription_fact(required(resource, "topic"), protocol, endpoint))


def _data_protection(plan: Plan, resource: PlannedResource) -> None:
    document, what = json_object(resource["policy"], "policy"), f"topic {last_part(resource['arn'])}"
    plan.state(resource, *transfers_at(document, what, {_FINDINGS_BUCKET: "audit"}))


def _list_topics(caller: Calls) -> Listed:
    topics = caller.listed("sns list_topics", "Topics")
    for topic in topics:
        topic["Policy"] = caller.one("sns get_topic_attributes", TopicArn=topic["TopicArn"])["Attributes"].get("Policy")
    yield "Topics", topics
    for arn in (topic["TopicArn"] for topic in topics):
        for found in caller.listed("sns list_subscriptions_by_topic", "Subscriptions", TopicArn=arn):
            yield _subscription_fact(arn, found["Protocol"], found["Endpoint"])


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Topics"):
        arn = item["TopicArn"]
        yield replace(resource_from(responses, TOPIC, arn, last_part(arn), item), tags=None)


SERVICE = Service(
    "SNS",
    {
        "sns.Topic": Modelled(
            _topic,
            id="{arn}",
            arn="sns:{region}:{account}:{name}",
            outputs=lambda made: {"owner": made["account"]},
            despite=("archivePolicy", "deliveryPolicy"),  # These set retention and retries.
        ),
        "sns.TopicPolicy": Modelled(policy_by_arn(TOPIC, "arn")),
        # These filter and retry, and a dead-letter queue must be in the subscription's account.
        "sns.TopicSubscription": Modelled(
            _subscription,
            despite=("deliveryPolicy", "filterPolicy", "filterPolicyScope", "redrivePolicy", "replayPolicy"),
        ),
        "sns.DataProtectionPolicy": Modelled(_data_protection),
        "sns.PlatformApplication": Unmodelled("push messages to phones, through Apple's or Google's service"),
        "sns.SmsPreferences": Harmless("It sets limits on text messages.", writes_to=("usageReportS3Bucket",)),
    },
    kinds=(TOPIC,),
    clients=("sns",),
    regional=(_list_topics,),
    permissions=("sns:ListSubscriptionsByTopic",),
    keys=("Topics",),
    parse=_parse,
)
