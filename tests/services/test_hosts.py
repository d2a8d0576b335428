"""Instances, fleets, Auto Scaling groups and Batch environments, with the templates that they start from."""

import json

import pytest

from bulkhead.services import autoscaling, batch, ec2
from bulkhead.services.base.planned import UNKNOWN
from support.stubbed import read_stubbed
from support.workloads import EXPOSED, UNDECIDED, Site, deployed_site, planned_site, workloads

AMI = "ami-0123456789abcdef0"


def template(plan, site, public, label="web", **more):
    interface = {"associatePublicIpAddress": str(public).lower(), "securityGroups": [site.group]}
    return plan.add("ec2.LaunchTemplate", label, name=label, networkInterfaces=[interface], **more)


def fleet(kind, key):
    return lambda plan, subnet, made: plan.add(
        kind,
        launchTemplateConfigs=[{"launchTemplateSpecification": {key: made.id}, "overrides": [{"subnetId": subnet}]}],
    )


def mixed_group(plan, subnet, made):
    plain = plan.add("ec2.LaunchTemplate", "plain")
    choices = {
        "launchTemplateSpecification": {"launchTemplateId": plain.id},
        "overrides": [{"launchTemplateSpecification": {"launchTemplateName": made["name"]}}],
    }
    plan.add("autoscaling.Group", vpcZoneIdentifiers=[subnet], mixedInstancesPolicy={"launchTemplate": choices})


def node_group(plan, subnet, made):
    config = {"subnetIds": [subnet], "endpointPublicAccess": False}
    cluster = plan.add("eks.Cluster", vpcConfig=config, accessConfig={"authenticationMode": "API"})
    plan.add(
        "eks.NodeGroup", clusterName=cluster.id, subnetIds=[subnet], launchTemplate={"name": "web", "version": "1"}
    )


USERS = {
    "instance": lambda plan, subnet, made: plan.add("ec2.Instance", subnetId=subnet, launchTemplate={"id": made.id}),
    "by name": lambda plan, subnet, made: plan.add("ec2.Instance", subnetId=subnet, launchTemplate={"name": "web"}),
    "spot": lambda plan, subnet, made: plan.add(
        "ec2.SpotInstanceRequest", subnetId=subnet, launchTemplate={"id": made.id}
    ),
    "group": lambda plan, subnet, made: plan.add(
        "autoscaling.Group", vpcZoneIdentifiers=[subnet], launchTemplate={"id": made.id}
    ),
    "mixed group": mixed_group,
    "fleet": fleet("ec2.Fleet", "launchTemplateId"),
    "spot fleet": fleet("ec2.SpotFleetRequest", "id"),
    "node group": node_group,
    "batch": lambda plan, subnet, made: plan.add(
        "batch.ComputeEnvironment",
        computeResources={"type": "EC2", "subnets": [subnet], "launchTemplate": {"launchTemplateId": made.id}},
    ),
}


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize(("public", "rules"), [(True, EXPOSED), (False, set())])
def test_a_templates_public_address_reaches_whatever_starts_from_it(plan, user, public, rules):
    site = planned_site(plan)
    USERS[user](plan, site.subnet, template(plan, site, public))
    assert plan.rules() == rules


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("lacking", ["subnet", "group"])
def test_a_subnet_or_a_group_that_is_not_in_the_plan_is_undecided(plan, user, lacking):
    site = planned_site(plan)
    site = Site(**vars(site) | {lacking: "made-elsewhere"})
    USERS[user](plan, site.subnet, template(plan, site, False))
    assert plan.rules() == UNDECIDED


def test_an_unknown_flag_does_not_pass_for_a_private_host(plan):
    site = planned_site(plan)
    made = plan.add("ec2.LaunchTemplate", networkInterfaces=[{"associatePublicIpAddress": UNKNOWN}])
    USERS["group"](plan, site.subnet, made)
    assert plan.rules() == UNDECIDED


def test_a_template_of_the_same_name_in_another_region_is_not_taken(plan):
    site = planned_site(plan)
    USERS["by name"](plan, site.subnet, template(plan, site, True))
    plan.add("ec2.LaunchTemplate", "west", name="web", region="us-west-2")
    assert plan.rules() == EXPOSED


@pytest.mark.parametrize(
    ("version", "rules"), [("$Default", UNDECIDED), ("2", UNDECIDED), ("3", set()), ("$Latest", set())]
)
def test_a_state_shows_only_the_latest_version_of_a_template(plan, version, rules):
    site = planned_site(plan)
    made = template(plan, site, False, defaultVersion=1)
    made.values["latestVersion"] = 3
    plan.add("autoscaling.Group", vpcZoneIdentifiers=[site.subnet], launchTemplate={"id": made.id, "version": version})
    assert plan.rules() == rules


@pytest.mark.parametrize(("public", "rules"), [(True, EXPOSED), (False, set())])
@pytest.mark.parametrize("form", ["configuration", "specification", "group by name", "subnet in template"])
def test_the_other_ways_to_start_a_host_are_read(plan, form, public, rules):
    site = planned_site(plan)
    flag = {"associatePublicIpAddress": public}
    if form == "configuration":
        made = plan.add("ec2.LaunchConfiguration", securityGroups=[site.group], **flag)
        plan.add("autoscaling.Group", vpcZoneIdentifiers=[site.subnet], launchConfiguration=made.id)
    elif form == "specification":
        launch = {"subnetId": site.subnet, "vpcSecurityGroupIds": [site.group], **flag}
        plan.add("ec2.SpotFleetRequest", launchSpecifications=[launch])
    elif form == "group by name":
        plan.add("ec2.Instance", subnetId=site.subnet, securityGroups=["open"], **flag)
    else:
        interface = {"subnetId": site.subnet, "securityGroups": [site.group], **flag}
        plan.add(
            "ec2.Instance", launchTemplate={"id": plan.add("ec2.LaunchTemplate", networkInterfaces=[interface]).id}
        )
    assert plan.rules() == rules


@pytest.mark.parametrize(("has_address", "rules"), [(True, EXPOSED), (False, set())])
@pytest.mark.parametrize("own_interface", [True, False])
def test_an_elastic_address_reaches_an_instance(plan, own_interface, has_address, rules):
    site = planned_site(plan)
    if own_interface:
        host = plan.add("ec2.Instance", subnetId=site.subnet, vpcSecurityGroupIds=[site.group])
    else:
        interface = plan.add("ec2.NetworkInterface", subnetId=site.subnet, securityGroups=[site.group])
        host = plan.add("ec2.Instance", primaryNetworkInterface={"networkInterfaceId": interface.id})
    plan.add("ec2.Eip", **{"instance": host.id} if has_address else {})
    assert plan.rules() == rules


def test_an_instance_with_no_subnet_is_undecided(plan):
    plan.add("ec2.Instance", ami=AMI)
    [finding] = plan.verify().findings
    assert (finding.rule, "the default VPC" in finding.summary) == ("undecided", True)


@pytest.mark.parametrize(("encrypted", "passes"), [(None, True), (True, True), (False, False)])
def test_a_root_disk_from_a_template_is_left_to_the_template(plan, encrypted, passes):
    disk = {} if encrypted is None else {"rootBlockDevice": {"encrypted": encrypted}}
    host = plan.add("ec2.Instance", launchTemplate={"id": "lt-1"}, **disk)
    assert ec2.SERVICE.types["ec2.Instance"].is_encrypted(host) is passes


@pytest.mark.parametrize(("setting", "rules"), [("ENABLED", EXPOSED), ("DISABLED", set())])
def test_a_fargate_job_gets_its_public_address_from_its_definition(plan, setting, rules):
    site = planned_site(plan)
    container = json.dumps({"networkConfiguration": {"assignPublicIp": setting}})
    plan.add("batch.JobDefinition", platformCapabilities=["FARGATE"], containerProperties=container)
    compute = {"type": "FARGATE", "subnets": [site.subnet], "securityGroupIds": [site.group]}
    plan.add("batch.ComputeEnvironment", computeResources=compute)
    assert plan.rules() == rules


def test_a_group_with_no_hosts_is_the_same_in_the_plan_and_the_cloud(plan, cloud):
    site, deployed = planned_site(plan), deployed_site(cloud)
    made = template(plan, site, True)
    plan.add("autoscaling.Group", name="web", vpcZoneIdentifiers=[site.subnet], launchTemplate={"id": made.id})
    interface = {"DeviceIndex": 0, "AssociatePublicIpAddress": True, "Groups": [deployed.group]}
    data = {"ImageId": AMI, "InstanceType": "t3.micro", "NetworkInterfaces": [interface]}
    deployed.client("ec2").create_launch_template(LaunchTemplateName="web", LaunchTemplateData=data)
    deployed.client("autoscaling").create_auto_scaling_group(
        AutoScalingGroupName="web",
        MinSize=0,
        MaxSize=1,
        VPCZoneIdentifier=deployed.subnet,
        LaunchTemplate={"LaunchTemplateName": "web"},
    )
    found = workloads(deployed.read(autoscaling.SERVICE), deployed)
    assert found == workloads(plan.estate(), site) == [("web", ["subnet"], ["group"], True)]


def test_a_live_fargate_environment_is_public_if_a_job_asks():
    site, arn = Site("vpc-1", "subnet-1", "sg-1"), "arn:aws:batch:us-east-1:222222222222:compute-environment/jobs"
    compute = {"type": "FARGATE", "maxvCpus": 4, "subnets": [site.subnet], "securityGroupIds": [site.group]}
    environment = {"computeEnvironmentName": "jobs", "computeEnvironmentArn": arn, "computeResources": compute}
    job = {"jobDefinitionName": "job", "jobDefinitionArn": "arn", "revision": 1, "type": "container"}
    job["containerProperties"] = {"networkConfiguration": {"assignPublicIp": "ENABLED"}}
    estate = read_stubbed(
        batch.SERVICE,
        ("batch describe_compute_environments", {"computeEnvironments": [environment]}),
        ("batch describe_job_definitions", {"jobDefinitions": [job]}),
    )
    assert workloads(estate, site) == [("Batch environment jobs", ["subnet"], ["group"], True)]
