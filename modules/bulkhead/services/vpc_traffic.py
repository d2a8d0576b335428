"""The copies of a VPC's traffic, which are flow logs and mirrored packets, and the tools that analyse it."""

from bulkhead.services.base.facts import Transfer
from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item, tags_of
from bulkhead.services.base.types import Harmless, Modelled, Service

_ANALYSES = "It only asks AWS to analyse paths, and sends no packet."


def _flow_log_transfer(flow_log: Item) -> Transfer:
    return Transfer(f"flow log {tags_of(flow_log).get('Name', '')}".strip(), "delivery", flow_log["LogDestination"])


def _goes_to_own_log_group(destination_type: str | None) -> bool:
    """Return whether a flow log goes to CloudWatch Logs, where AWS takes only a group of the same account."""
    return destination_type in (None, "cloud-watch-logs")


def _flow_log(plan: Plan, resource: PlannedResource) -> None:
    destination = resource["logDestination"] or ""
    names_no_other = not destination or f":{resource.account}:" in destination
    if not (_goes_to_own_log_group(resource["logDestinationType"]) and names_no_other):
        plan.state(resource, _flow_log_transfer({"LogDestination": destination, "Tags": resource.tags}))


def _list_flow_logs(caller: Calls) -> Listed:
    for flow_log in caller.listed("ec2 describe_flow_logs", "FlowLogs"):
        if not _goes_to_own_log_group(flow_log.get("LogDestinationType")):
            yield _flow_log_transfer(flow_log)


def _mirror_transfer(session: Item, target: Item, region: str) -> Transfer:
    """Return where a session copies packets to. A target's interface is in the account that owns the target."""
    target_arn = f"arn:aws:ec2:{region}:{target.get('OwnerId', '')}:traffic-mirror-target/{session['TargetId']}"
    name = tags_of(session).get("Name", "")
    return Transfer(f"mirror session {name}".strip(), "packets", target.get("NetworkLoadBalancerArn") or target_arn)


def _mirror_target(plan: Plan, resource: PlannedResource) -> None:
    target = {"OwnerId": resource.account, "NetworkLoadBalancerArn": resource["networkLoadBalancerArn"]}
    if resource["networkInterfaceId"]:
        target["OwnerId"] = plan.known(resource["networkInterfaceId"]).get("OwnerId", resource.account)
    plan.remember(target, resource.id)


def _mirror_session(plan: Plan, resource: PlannedResource) -> None:
    session = {"TargetId": resource["trafficMirrorTargetId"], "Tags": resource.tags}
    plan.state(resource, _mirror_transfer(session, plan.known(session["TargetId"]), resource.region))


def _list_mirror_sessions(caller: Calls) -> Listed:
    if sessions := caller.listed("ec2 describe_traffic_mirror_sessions", "TrafficMirrorSessions"):
        listed = caller.listed("ec2 describe_traffic_mirror_targets", "TrafficMirrorTargets")
        targets = {target["TrafficMirrorTargetId"]: target for target in listed}
        for session in sessions:
            target_id = session["TrafficMirrorTargetId"]
            yield _mirror_transfer(session | {"TargetId": target_id}, targets.get(target_id, {}), caller.region)


SERVICE = Service(
    "VPC flow logs and mirroring",
    {
        "ec2.FlowLog": Modelled(
            _flow_log,
            id="fl-{digest}",
            import_id=by_listing("ec2 describe_flow_logs", "FlowLogs", "FlowLogId", {"ResourceId": "vpcId"}),
            # These say what is logged and how. Only the destination says who gets it.
            despite=("deliverCrossAccountRole", "destinationOptions", "subnetId", "vpcId"),
        ),
        "ec2.TrafficMirrorTarget": Modelled(
            _mirror_target,
            id="tmt-{digest}",
            arn="ec2:{region}:{account}:traffic-mirror-target/{id}",
            unless=("gatewayLoadBalancerEndpointId",),
        ),
        "ec2.TrafficMirrorSession": Modelled(_mirror_session, id="tms-{digest}", despite=("virtualNetworkId",)),
        "ec2.TrafficMirrorFilter": Harmless(
            "It only chooses the packets that a session copies.", id="tmf-{digest}", despite=("networkServices",)
        ),
        "ec2.TrafficMirrorFilterRule": Harmless(
            "It only chooses the packets that a session copies.",
            despite=("destinationCidrBlock", "destinationPortRange", "sourceCidrBlock"),
        ),
        "ec2.NetworkInsightsAccessScope": Harmless(_ANALYSES, despite=("excludePaths", "matchPaths")),
        "ec2.NetworkInsightsAnalysis": Harmless(_ANALYSES, despite=("networkInsightsPathId",)),
        "ec2.NetworkInsightsPath": Harmless(
            _ANALYSES,
            despite=("destination", "destinationIp", "destinationPort", "filterAtDestination", "filterAtSource"),
        ),
        "ec2.VpcNetworkPerformanceMetricSubscription": Harmless(
            "It only measures the latency between two of AWS's regions or zones.", despite=("destination",)
        ),
    },
    after=("VPC addresses",),
    clients=("ec2",),
    regional=(_list_flow_logs, _list_mirror_sessions),
)
