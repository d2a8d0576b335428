"""Auto Scaling: groups of hosts, and the rules by which they and other services grow and shrink."""

from bulkhead.services import elb, launch_templates
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads


def _group(plan: Plan, resource: PlannedResource) -> None:
    arn, name, mixed = resource["arn"], resource["name"], resource["mixedInstancesPolicy"]
    references = (
        *values_at(resource["launchTemplate"], ""),
        *values_at(mixed, "launchTemplate.launchTemplateSpecification"),
        *values_at(mixed, "launchTemplate.overrides.launchTemplateSpecification"),
    )
    templates = [launch_templates.planned_data(plan, resource, reference) for reference in references]
    if resource["launchConfiguration"]:
        templates.append(plan.known(resource.here("launch configuration", resource["launchConfiguration"])))
    if not templates:
        raise CannotReadError("it names no launch template or launch configuration")
    subnet_ids = resource["vpcZoneIdentifiers"] or ()
    hosts = (host for data in templates for host in launch_templates.hosts(arn, name, data, subnet_ids))
    state_workloads(plan, resource, *hosts)
    plan.remember({"Arn": arn}, resource.here("Auto Scaling group", name))
    _register(plan, arn, *(resource["targetGroupArns"] or ()), *values_at(resource["trafficSources"], "identifier"))


def _attachment(plan: Plan, resource: PlannedResource) -> None:
    group = plan.known(resource.here("Auto Scaling group", resource["autoscalingGroupName"]))
    _register(plan, group["Arn"], resource["lbTargetGroupArn"], *values_at(resource["trafficSource"], "identifier"))


def _register(plan: Plan, group_arn: str, *sources: str | None) -> None:
    """Make a group's hosts targets. Classic load balancers and VPC Lattice are judged whatever their targets are."""
    for source in sources:
        if source and ":elasticloadbalancing:" in source:
            elb.register_target(plan, source, group_arn)


def _list_groups(caller: Calls) -> Listed:
    """List the hosts that each group may start. EC2 lists only those that run, and a group may have none."""
    for group in caller.listed("autoscaling describe_auto_scaling_groups", "AutoScalingGroups"):
        arn, name = group["AutoScalingGroupARN"], group["AutoScalingGroupName"]
        subnet_ids = (group.get("VPCZoneIdentifier") or "").replace(",", " ").split()
        for data in _live_templates(caller, group):
            yield from launch_templates.hosts(arn, name, data, subnet_ids)


def _live_templates(caller: Calls, group: Item) -> list[Item]:
    references = (
        *values_at(group, "LaunchTemplate"),
        *values_at(group, "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification"),
        *values_at(group, "MixedInstancesPolicy.LaunchTemplate.Overrides.LaunchTemplateSpecification"),
    )
    templates = [
        launch_templates.live_data(caller, *map(reference.get, ("LaunchTemplateId", "LaunchTemplateName", "Version")))
        for reference in references
    ]
    if name := group.get("LaunchConfigurationName"):
        call = "autoscaling describe_launch_configurations"
        templates += (
            launch_templates.one_interface(found.get("SecurityGroups", ()), found.get("AssociatePublicIpAddress"))
            for found in caller.listed(call, "LaunchConfigurations", LaunchConfigurationNames=[name])
        )
    return templates


_SCALES = "It only says when to add or remove capacity."

SERVICE = Service(
    "Auto Scaling",
    {
        "autoscaling.Group": Modelled(
            _group,
            id="{name}",
            arn="autoscaling:{region}:{account}:autoScalingGroup:{digest}:autoScalingGroupName/{name}",
            # These only choose the hosts' hardware, and when they are replaced.
            despite=(
                "instanceMaintenancePolicy",
                "mixedInstancesPolicy.launchTemplate.overrides.instanceRequirements",
                "terminationPolicies",
                "warmPool",
            ),
        ),
        "autoscaling.Attachment": Modelled(_attachment),
        "autoscaling.TrafficSourceAttachment": Modelled(_attachment),
        "autoscaling.LifecycleHook": Harmless("It only pauses a host as it starts or stops, and reports that."),
        "autoscaling.Notification": Harmless("It only reports hosts that start and stop."),
        "autoscaling.Policy": Harmless(_SCALES, despite=("policyType",)),
        "autoscaling.Schedule": Harmless(_SCALES),
        "autoscaling.Tag": Harmless("It only sets a tag."),
        "appautoscaling.Policy": Harmless(
            _SCALES,
            despite=(
                "policyType",
                "predictiveScalingPolicyConfiguration",
                "stepScalingPolicyConfiguration",
                "targetTrackingScalingPolicyConfiguration",
            ),
        ),
        "appautoscaling.ScheduledAction": Harmless(_SCALES),
        "appautoscaling.Target": Harmless("It only sets the least and the most capacity."),
    },
    after=("EC2 launch templates", "Elastic Load Balancing"),
    bears_on_the_network=True,
    clients=("autoscaling",),
    regional=(_list_groups,),
    permissions=("autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeLaunchConfigurations"),
)
