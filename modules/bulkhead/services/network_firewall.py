"""AWS Network Firewall. Its rules are not evaluated, so where packets go past one of its endpoints is undecided."""

from bulkhead.services import ram
from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

_ONLY_FILTERS = "It only filters what routes send to a firewall, and such a route is judged by itself."


def _log_transfer(firewall_arn: str, bucket: str) -> Transfer:
    return Transfer(f"firewall {firewall_arn.rpartition('/')[2]}", "log", bucket_arn(bucket))


def _logging(plan: Plan, resource: PlannedResource) -> None:
    """State the logs that go to buckets. A log group or a stream is given by name, so it is the account's own."""
    buckets = values_at(resource["loggingConfiguration"], "logDestinationConfigs.logDestination.bucketName")
    plan.state(resource, *(_log_transfer(resource["firewallArn"], bucket) for bucket in buckets))


def _list_logs(caller: Calls) -> Listed:
    for arn in (firewall["FirewallArn"] for firewall in caller.listed("network-firewall list_firewalls", "Firewalls")):
        logging = caller.one("network-firewall describe_logging_configuration", FirewallArn=arn)
        buckets = values_at(logging, "LoggingConfiguration.LogDestinationConfigs.LogDestination.bucketName")
        yield from (_log_transfer(arn, bucket) for bucket in buckets)


def _firewall_outputs(made: Item) -> Item:
    subnet_ids = values_at(made.get("subnetMappings"), "subnetId")
    states = [
        {"attachments": [{"endpointId": f"vpce-{number}{made['digest']}", "subnetId": subnet_id}]}
        for number, subnet_id in enumerate(subnet_ids)
    ]
    return {"firewallStatuses": [{"syncStates": states}]}


SERVICE = Service(
    "Network Firewall",
    {
        "networkfirewall.Firewall": Harmless(
            _ONLY_FILTERS,
            id="{arn}",
            arn="network-firewall:{region}:{account}:firewall/{name}",
            outputs=_firewall_outputs,
            unless=("transitGatewayId",),
            despite=(
                "firewallPolicyArn",
                "firewallPolicyChangeProtection",
                "subnetChangeProtection",
                "subnetMappings",
                "vpcId",
            ),
        ),
        "networkfirewall.FirewallPolicy": Harmless(
            _ONLY_FILTERS,
            id="{arn}",
            arn="network-firewall:{region}:{account}:firewall-policy/{name}",
            despite=("firewallPolicy",),
        ),
        "networkfirewall.RuleGroup": Harmless(
            _ONLY_FILTERS,
            id="{arn}",
            arn="network-firewall:{region}:{account}:stateful-rulegroup/{name}",
            despite=("ruleGroup",),
        ),
        "networkfirewall.TlsInspectionConfiguration": Harmless(_ONLY_FILTERS, despite=("tlsInspectionConfiguration",)),
        "networkfirewall.VpcEndpointAssociation": Harmless(_ONLY_FILTERS, despite=("subnetMapping", "vpcId")),
        "networkfirewall.FirewallTransitGatewayAttachmentAccepter": Unmodelled(
            "attach another account's firewall to a transit gateway"
        ),
        "networkfirewall.LoggingConfiguration": Modelled(
            _logging, despite=("loggingConfiguration.logDestinationConfigs",)
        ),
        "networkfirewall.ResourcePolicy": Modelled(ram.read_resource_policy, despite=("policy",)),
    },
    bears_on_the_network=True,
    clients=("network-firewall",),
    regional=(_list_logs,),
    permissions=("network-firewall:DescribeLoggingConfiguration", "network-firewall:ListFirewalls"),
)
