"""AWS Config: where an account's record of its resources is delivered, and which accounts gather it."""

from collections.abc import Iterator

from bulkhead.services.base.facts import Delegation, Transfer
from bulkhead.services.base.inputs import bucket_arn
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service

_READ_RECORDS = "read AWS Config's records"
_PACK = "It holds only rules and their remedies, and keeps its template in a bucket."
_RULE = "It only reports whether the resources of its accounts comply with a policy."
_RECORD = "It only records its own account's resources."


def _deliveries(bucket: str, topic: str | None) -> Iterator[Transfer]:
    for destination in filter(None, (bucket_arn(bucket), topic)):
        yield Transfer("AWS Config's records", "delivery", destination)


def _delivery_channel(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_deliveries(resource["s3BucketName"], resource["snsTopicArn"]))


def _authorization(plan: Plan, resource: PlannedResource) -> None:
    if not resource["accountId"]:
        raise CannotReadError("it names no account")
    plan.state(resource, Delegation(resource["accountId"], _READ_RECORDS, [resource.account]))


def _aggregator(plan: Plan, resource: PlannedResource) -> None:
    """Read an aggregator of the organisation. One of single accounts gets only what each of them authorises."""
    if resource["organizationAggregationSource"]:
        plan.state(resource, Delegation(resource.account, _READ_RECORDS))


def _list_delivery_channels(caller: Calls) -> Listed:
    for channel in caller.listed("config describe_delivery_channels", "DeliveryChannels"):
        yield from _deliveries(channel["s3BucketName"], channel.get("snsTopicARN"))


def _list_aggregation(caller: Calls) -> Listed:
    for authorization in caller.listed("config describe_aggregation_authorizations", "AggregationAuthorizations"):
        yield Delegation(authorization["AuthorizedAccountId"], _READ_RECORDS, [account_of(caller)])
    for aggregator in caller.listed("config describe_configuration_aggregators", "ConfigurationAggregators"):
        if aggregator.get("OrganizationAggregationSource"):
            yield Delegation(account_of(caller), _READ_RECORDS)


SERVICE = Service(
    "Config",
    {
        "cfg.AggregateAuthorization": Modelled(_authorization),
        "cfg.ConfigurationAggregator": Modelled(_aggregator, despite=("accountAggregationSource",)),
        "cfg.ConformancePack": Harmless(_PACK, writes_to=("deliveryS3Bucket",)),
        "cfg.OrganizationConformancePack": Harmless(
            _PACK, writes_to=("deliveryS3Bucket",), despite=("excludedAccounts",)
        ),
        "cfg.DeliveryChannel": Modelled(_delivery_channel),
        "cfg.OrganizationCustomPolicyRule": Harmless(
            _RULE, despite=("policyRuntime", "policyText", "debugLogDeliveryAccounts", "excludedAccounts")
        ),
        "cfg.OrganizationCustomRule": Harmless(_RULE, despite=("excludedAccounts",)),
        "cfg.OrganizationManagedRule": Harmless(_RULE, despite=("excludedAccounts",)),
        "cfg.Rule": Harmless(_RULE, despite=("source.customPolicyDetails",)),
        "cfg.Recorder": Harmless(_RECORD),
        "cfg.RecorderStatus": Harmless(_RECORD),
        "cfg.RemediationConfiguration": Harmless(
            "It runs an automation in its own account, with a role that IAM judges."
        ),
        "cfg.RetentionConfiguration": Harmless(_RECORD),
    },
    clients=("config",),
    regional=(_list_delivery_channels, _list_aggregation),
    permissions=(
        "config:DescribeAggregationAuthorizations",
        "config:DescribeConfigurationAggregators",
        "config:DescribeDeliveryChannels",
    ),
)
