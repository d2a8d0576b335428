"""Amazon Kinesis: data streams and their consumers, with their policies."""

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service

STREAM = ResourceKind("stream", "kinesis", ("stream",))
CONSUMER = ResourceKind("stream consumer", "kinesis", ("consumer",))

_DEFAULT_RETENTION_HOURS = 24


def _policy_fact(arn: str, document: object) -> ResourcePolicy:
    """Return the fact for a stream or a consumer. A consumer's ARN ends in a time, which is no part of its name."""
    stream, is_consumer, consumer = arn.partition(":stream/")[2].partition("/consumer/")
    if is_consumer:
        return own_policy(CONSUMER, arn, document, f"{stream}/{consumer.partition(':')[0]}")
    return own_policy(STREAM, arn, document)


def _stream_or_consumer(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _policy_fact(resource["arn"], None))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _policy_fact(resource["resourceArn"], required(resource, "policy")))


def _list_streams(caller: Calls) -> Listed:
    for stream in caller.listed("kinesis list_streams", "StreamSummaries"):
        consumers = caller.listed("kinesis list_stream_consumers", "Consumers", StreamARN=stream["StreamARN"])
        for arn in (stream["StreamARN"], *(consumer["ConsumerARN"] for consumer in consumers)):
            policy = caller.one("kinesis get_resource_policy", absent="ResourceNotFoundException", ResourceARN=arn)
            yield _policy_fact(arn, policy.get("Policy"))


SERVICE = Service(
    "Kinesis",
    {
        "kinesis.Stream": Modelled(
            _stream_or_consumer,
            holds_data=True,
            id="{arn}",
            arn="kinesis:{region}:{account}:stream/{name}",
            expiry=lambda inputs: {"records": inputs.get("retentionPeriod") or _DEFAULT_RETENTION_HOURS},
        ),
        "kinesis.StreamConsumer": Modelled(
            _stream_or_consumer,
            outputs=lambda made: {"arn": f"{made['streamArn']}/consumer/{made['name']}:{made['digest']}"},
        ),
        "kinesis.ResourcePolicy": Modelled(_policy),
        "kinesis.AnalyticsApplication": Harmless("It reads and writes only what its roles may."),
        "kinesis.VideoStream": Harmless("A video stream has no policy of its own.", holds_data=True),
    },
    kinds=(STREAM, CONSUMER),
    clients=("kinesis",),
    regional=(_list_streams,),
    permissions=("kinesis:GetResourcePolicy", "kinesis:ListStreamConsumers", "kinesis:ListStreams"),
)
