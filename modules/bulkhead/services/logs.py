"""Amazon CloudWatch Logs: who may write to log groups and destinations, and where log events are sent."""

import json

from bulkhead.services.base.destinations import delivering, transfers_at
from bulkhead.services.base.facts import Fact, ResourcePolicy, Transfer
from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.own_policies import arn_beside, last_part, own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

_EVENTS = {":": ("log-group", "log-stream")}
LOG_GROUP = ResourceKind("log group", "logs", ("log-group",), _EVENTS)
LOG_GROUPS = ResourceKind("log groups in", "logs", parts=_EVENTS)
"""An account's resource policies govern all its log groups in a region, including those that do not exist yet."""
DESTINATION = ResourceKind("log destination", "logs", ("destination",), actions=("logs:PutAccountPolicy",))
DELIVERY_DESTINATION = ResourceKind("log delivery destination", "logs", ("delivery-destination",))

_SUBSCRIPTIONS = "SUBSCRIPTION_FILTER_POLICY"
_AUDITS = "DATA_PROTECTION_POLICY"
_FINDINGS_BUCKET = "Statement.Operation.Audit.FindingsDestination.S3.Bucket"
_ARN = "logs:{region}:{account}:"


def _resource_policy_fact(region: str, account: str, name: str, group: str | None, document: str) -> ResourcePolicy:
    """Return the fact for the one policy of a log group, or for one of the account's, which add up."""
    if group:
        return own_policy(LOG_GROUP, group.removesuffix(":*"), document, group.split(":")[6])
    arn = f"arn:aws:logs:{region}:{account}:log-group"
    return ResourcePolicy(LOG_GROUPS.name, arn, region, document, f"resource policy {name}")


def _policy_transfers(what: str, document: str) -> list[Transfer]:
    """Return where a policy for subscriptions, or one that audits for sensitive data, sends log events."""
    return transfers_at(json.loads(document), what, {"DestinationArn": "subscription", _FINDINGS_BUCKET: "audit"})


def _destination_facts(arn: str, target: str, policy: object = None) -> list[Fact]:
    what = f"{DESTINATION} {last_part(arn)}"
    return [own_policy(DESTINATION, arn, policy), Transfer(what, "delivery", target)]


def _delivery_destination_facts(settings: Item, policy: object = None) -> list[Fact]:
    """Return the facts of a delivery destination, whose fields AWS and the provider name alike."""
    paths = {"deliveryDestinationConfiguration.destinationResourceArn": "delivery"}
    sent = transfers_at(settings, f"{DELIVERY_DESTINATION} {settings['name']}", paths)
    return [own_policy(DELIVERY_DESTINATION, settings["arn"], policy), *sent]


def _resource_policy(plan: Plan, resource: PlannedResource) -> None:
    given = (resource["policyName"], resource["resourceArn"], required(resource, "policyDocument"))
    plan.state(resource, _resource_policy_fact(resource.region, resource.account, *given))


def _account_policy(plan: Plan, resource: PlannedResource) -> None:
    if resource["policyType"] in (_SUBSCRIPTIONS, _AUDITS):
        plan.state(resource, *_policy_transfers("every log group", resource["policyDocument"]))


def _data_protection(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_policy_transfers(f"log group {resource['logGroupName']}", resource["policyDocument"]))


def _destination(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_destination_facts(resource["arn"], required(resource, "targetArn")))


def _destination_policy(plan: Plan, resource: PlannedResource) -> None:
    arn = arn_beside(resource, "logs", f"destination:{resource['destinationName']}")
    plan.state(resource, own_policy(DESTINATION, arn, required(resource, "accessPolicy")))


def _delivery_destination_policy(plan: Plan, resource: PlannedResource) -> None:
    arn = arn_beside(resource, "logs", f"delivery-destination:{resource['deliveryDestinationName']}")
    plan.state(resource, own_policy(DELIVERY_DESTINATION, arn, required(resource, "deliveryDestinationPolicy")))


def _list_subscriptions(caller: Calls) -> Listed:
    for group in caller.listed("logs describe_log_groups", "logGroups"):
        name = group["logGroupName"]
        if group.get("logGroupClass") != "INFREQUENT_ACCESS":  # That class has no subscriptions.
            found = caller.pages("logs describe_subscription_filters", logGroupName=name)
            yield from transfers_at(found, f"log group {name}", {"subscriptionFilters.destinationArn": "subscription"})
    for policy in caller.listed("logs describe_account_policies", "accountPolicies", policyType=_SUBSCRIPTIONS):
        yield from _policy_transfers("every log group", policy["policyDocument"])


def _list_resource_policies(caller: Calls) -> Listed:
    policies = {
        (policy.get("policyName", ""), policy.get("resourceArn")): policy["policyDocument"]
        for scope in ("ACCOUNT", "RESOURCE")
        for policy in caller.listed("logs describe_resource_policies", "resourcePolicies", policyScope=scope)
    }
    account = account_of(caller) if policies else ""
    for (name, group), document in policies.items():
        yield _resource_policy_fact(caller.region, account, name, group, document)


def _list_destinations(caller: Calls) -> Listed:
    for found in caller.listed("logs describe_destinations", "destinations"):
        yield from _destination_facts(found["arn"], found["targetArn"], found.get("accessPolicy"))
    for found in caller.listed("logs describe_delivery_destinations", "deliveryDestinations"):
        asked = {"absent": "ResourceNotFoundException", "deliveryDestinationName": found["name"]}
        policy = caller.one("logs get_delivery_destination_policy", **asked).get("policy", {})
        yield from _delivery_destination_facts(found, policy.get("deliveryDestinationPolicy"))
    for found in caller.listed("logs describe_deliveries", "deliveries"):
        yield Transfer(f"log source {found['deliverySourceName']}", "delivery", found["deliveryDestinationArn"])


SERVICE = Service(
    "CloudWatch Logs",
    {
        "cloudwatch.LogGroup": Harmless(
            "A log group admits nobody until a resource policy does.",
            holds_data=True,
            id="{name}",
            arn=_ARN + "log-group:{name}",
            import_id=by_listing("logs describe_log_groups", "logGroups", "logGroupName", {"logGroupName": "name"}),
            is_encrypted=lambda resource: resource["kmsKeyId"],
            expiry=lambda inputs: {"log events": days} if (days := inputs.get("retentionInDays")) else {},
        ),
        "cloudwatch.LogResourcePolicy": Modelled(_resource_policy),
        "cloudwatch.LogAccountPolicy": Modelled(_account_policy),
        "cloudwatch.LogDataProtectionPolicy": Modelled(_data_protection),
        "cloudwatch.LogSubscriptionFilter": Modelled(
            delivering("log group", "logGroup", {"destinationArn": "subscription"})
        ),
        "cloudwatch.LogDestination": Modelled(_destination, id="{name}", arn=_ARN + "destination:{name}"),
        "cloudwatch.LogDestinationPolicy": Modelled(_destination_policy),
        "cloudwatch.LogDeliveryDestination": Modelled(
            lambda plan, resource: plan.state(resource, *_delivery_destination_facts(resource.values)),
            id="{name}",
            arn=_ARN + "delivery-destination:{name}",
            despite=("deliveryDestinationType",),
        ),
        "cloudwatch.LogDeliveryDestinationPolicy": Modelled(_delivery_destination_policy),
        "cloudwatch.LogDelivery": Modelled(
            delivering("log source", "deliverySourceName", {"deliveryDestinationArn": "delivery"})
        ),
        "cloudwatch.LogDeliverySource": Harmless(
            "It sends nothing until a delivery names it.", id="{name}", arn=_ARN + "delivery-source:{name}"
        ),
        "cloudwatch.LogAnomalyDetector": Harmless("It only looks for unusual log events, in the same account."),
        "cloudwatch.LogIndexPolicy": Harmless("Its policy only indexes fields.", despite=("policyDocument",)),
        "cloudwatch.LogMetricFilter": Harmless("It only counts log events, in the same account."),
        "cloudwatch.LogStream": Harmless("A log stream is as private as its group.", holds_data=True),
        "cloudwatch.LogTransformer": Harmless(
            "It only rewrites the fields of log events, and its destinations are fields.",
            despite=("transformerConfigs",),
        ),
        "cloudwatch.QueryDefinition": Harmless("It only saves a query's text."),
    },
    kinds=(LOG_GROUP, LOG_GROUPS, DESTINATION, DELIVERY_DESTINATION),
    clients=("logs",),
    regional=(_list_subscriptions, _list_resource_policies, _list_destinations),
    permissions=("logs:GetDeliveryDestinationPolicy",),
)
