"""Load balancers of every kind, and Global Accelerator."""

from dataclasses import replace

import pytest

from bulkhead.aws_client import Caller
from bulkhead.services import elb, elb_classic, globalaccelerator
from bulkhead.services.base.facts import Entrance, Transfer
from support.planner import A, B
from support.stubbed import read_stubbed
from support.workloads import EXPOSED, UNDECIDED, deployed_site, planned_site, workloads


def balancer(plan, site, module="lb", **inputs):
    inputs = {"name": "web", "subnets": [site.subnet], "securityGroups": [site.group]} | inputs
    made = plan.add(f"{module}.LoadBalancer", **inputs)
    group = plan.add(f"{module}.TargetGroup", port=80, protocol="TCP", vpcId=site.vpc)
    actions = [{"type": "forward", "forward": {"targetGroups": [{"arn": group.id}]}}]
    return made, group, plan.add(f"{module}.Listener", loadBalancerArn=made.id, port=443, defaultActions=actions)


def targets(plan):
    [node] = (interface for interface in plan.estate().network.interfaces if interface.balancer)
    return [target.id for listener in node.balancer.listeners for target in listener.targets]


@pytest.mark.parametrize("module", ["lb", "alb"])
@pytest.mark.parametrize(
    ("kind", "internal", "rules"),
    [("network", False, EXPOSED), ("network", True, set()), ("application", False, set()), ("gateway", False, set())],
)
def test_only_an_alb_may_face_the_internet_even_with_no_target_yet(plan, module, kind, internal, rules):
    balancer(plan, planned_site(plan), module, loadBalancerType=kind, internal=internal)
    assert plan.rules() == rules


@pytest.mark.parametrize(("internal", "rules"), [(False, EXPOSED), (True, set())])
def test_a_classic_load_balancer_is_public_unless_it_is_internal(plan, internal, rules):
    site = planned_site(plan)
    plan.add("elb.LoadBalancer", subnets=[site.subnet], securityGroups=[site.group], internal=internal)
    assert plan.rules() == rules


@pytest.mark.parametrize("lacking", [{"subnets": ["subnet-1"]}, {"securityGroups": ["sg-1"]}])
def test_a_load_balancer_in_a_network_that_is_not_in_the_plan_is_undecided(plan, lacking):
    balancer(plan, planned_site(plan), **lacking)
    assert plan.rules() == UNDECIDED


def test_a_rule_a_group_and_a_service_each_add_targets(plan):
    site = planned_site(plan)
    _, default_group, listener = balancer(plan, site)
    by_rule, unused = (plan.add("lb.TargetGroup", name, port=80, protocol="HTTP") for name in ("rule", "unused"))
    plan.add("lb.ListenerRule", listenerArn=listener.id, actions=[{"targetGroupArn": by_rule.id}])
    plan.add("lb.TargetGroupAttachment", targetGroupArn=unused.id, targetId="10.2.0.9")
    template = {"id": plan.add("ec2.LaunchTemplate").id}
    hosts = plan.add("autoscaling.Group", vpcZoneIdentifiers=[site.subnet], launchTemplate=template)
    plan.add("autoscaling.Attachment", autoscalingGroupName=hosts.id, lbTargetGroupArn=default_group.id)
    tasks = plan.add(
        "ecs.Service", networkConfiguration={"subnets": [site.subnet]}, loadBalancers=[{"targetGroupArn": by_rule.id}]
    )
    assert (targets(plan), plan.rules()) == ([hosts["arn"], tasks["arn"]], set())


@pytest.mark.parametrize(("kind", "block"), [("lb", "accessLogs"), ("lb", "connectionLogs"), ("elb", "accessLogs")])
@pytest.mark.parametrize(
    ("owner", "enabled", "rules"), [(A, True, {"data-transfer"}), (A, False, set()), (B, True, set())]
)
def test_logs_must_not_go_to_another_tenant(plan, kind, block, owner, enabled, rules):
    site = planned_site(plan)
    plan.add("s3.Bucket", account=owner, bucket="logs")
    logs = {block: {"bucket": "logs", "enabled": enabled}}
    plan.add(f"{kind}.LoadBalancer", subnets=[site.subnet], internal=True, **logs)
    assert plan.rules() == rules


def test_logs_are_the_same_in_the_plan_and_the_cloud(plan, cloud):
    balancer(plan, planned_site(plan), accessLogs={"bucket": "logs", "enabled": True})
    deployed = deployed_site(cloud)
    client = deployed.client("elbv2")
    [made] = client.create_load_balancer(Name="web", Subnets=[deployed.subnet])["LoadBalancers"]
    logs = [{"Key": "access_logs.s3.enabled", "Value": "true"}, {"Key": "access_logs.s3.bucket", "Value": "logs"}]
    client.modify_load_balancer_attributes(LoadBalancerArn=made["LoadBalancerArn"], Attributes=logs)
    [(_, planned)], [(_, found)] = plan.estate().stated(Transfer), deployed.read(elb.SERVICE).stated(Transfer)
    assert planned == found


def test_a_classic_load_balancer_is_the_same_in_the_plan_and_the_cloud(plan, cloud):
    site, deployed = planned_site(plan), deployed_site(cloud)
    plan.add(
        "elb.LoadBalancer",
        name="web",
        subnets=[site.subnet],
        securityGroups=[site.group],
        accessLogs={"bucket": "logs"},
    )
    client, listener = deployed.client("elb"), {"Protocol": "tcp", "LoadBalancerPort": 80, "InstancePort": 80}
    client.create_load_balancer(
        LoadBalancerName="web", Listeners=[listener], Subnets=[deployed.subnet], SecurityGroups=[deployed.group]
    )
    logs = {"AccessLog": {"Enabled": True, "S3BucketName": "logs"}}
    client.modify_load_balancer_attributes(LoadBalancerName="web", LoadBalancerAttributes=logs)
    planned, found = plan.estate(), deployed.read(elb_classic.SERVICE)
    assert workloads(found, deployed) == workloads(planned, site) != []
    assert found.stated(Transfer)[0][1] == planned.stated(Transfer)[0][1]


@pytest.mark.parametrize(("endpoint", "rules"), [("public", set()), ("internal", EXPOSED), ("instance", EXPOSED)])
def test_an_accelerator_may_lead_only_to_a_public_alb(plan, endpoint, rules):
    made, *_ = balancer(plan, planned_site(plan), internal=endpoint == "internal")
    listener = plan.add("globalaccelerator.Listener", acceleratorArn=plan.add("globalaccelerator.Accelerator").id)
    endpoints = [{"endpointId": "i-1" if endpoint == "instance" else made.id}]
    plan.add("globalaccelerator.EndpointGroup", listenerArn=listener.id, endpointConfigurations=endpoints)
    assert plan.rules() == rules


@pytest.mark.parametrize(("account", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_an_attachment_shares_its_endpoints(plan, account, rules):
    plan.add(
        "globalaccelerator.CrossAccountAttachment", principals=[f"arn:aws:globalaccelerator::{account}:accelerator/1"]
    )
    assert plan.rules() == rules


def test_a_live_accelerator_is_the_planned_entrance(plan, monkeypatch):
    regions = []
    monkeypatch.setattr(Caller, "in_region", lambda caller, region: regions.append(region) or caller)
    accelerator = plan.add("globalaccelerator.Accelerator", name="edge")
    listener = plan.add("globalaccelerator.Listener", acceleratorArn=accelerator.id)
    plan.add("globalaccelerator.EndpointGroup", listenerArn=listener.id, endpointConfigurations=[{"endpointId": "i-1"}])
    deployed = read_stubbed(
        replace(globalaccelerator.SERVICE, regional=globalaccelerator.SERVICE.worldwide),
        ("globalaccelerator list_accelerators", {"Accelerators": [{"Name": "edge", "AcceleratorArn": accelerator.id}]}),
        ("globalaccelerator list_listeners", {"Listeners": [{"ListenerArn": listener.id}]}),
        (
            "globalaccelerator list_endpoint_groups",
            {"EndpointGroups": [{"EndpointDescriptions": [{"EndpointId": "i-1"}]}]},
        ),
        ("globalaccelerator list_custom_routing_accelerators", {}),
        ("globalaccelerator list_cross_account_attachments", {}),
    )
    assert deployed.stated(Entrance) == plan.estate().stated(Entrance) != []
    assert regions == ["us-west-2"]
