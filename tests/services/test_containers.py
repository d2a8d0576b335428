"""EKS, ECS and App Runner."""

import pytest

from bulkhead.services import apprunner, ecs, eks
from bulkhead.services.base.facts import Entrance
from support.planner import MANAGEMENT, OUTSIDER, A, B, policy, root
from support.stubbed import read_stubbed
from support.workloads import EXPOSED, UNDECIDED, deployed_site, planned_site, workloads

VIEW = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"


def cluster(plan, site, **config):
    config = {"subnetIds": [site.subnet], "endpointPrivateAccess": True, "endpointPublicAccess": False} | config
    return plan.add("eks.Cluster", name="train", vpcConfig=config, accessConfig={"authenticationMode": "API"})


def role_of(account):
    return f"arn:aws:iam::{account}:role/ops"


@pytest.mark.parametrize(("account", "rules"), [(A, {"tenant-access"}), (B, set())])
@pytest.mark.parametrize("in_plan", [True, False])
def test_an_access_entry_is_judged_even_without_its_cluster(plan, in_plan, account, rules):
    if in_plan:
        cluster(plan, planned_site(plan))
    plan.add("iam.Role", account=account, name="ops", assumeRolePolicy=policy(root(account), "sts:AssumeRole", None))
    plan.add("eks.AccessEntry", clusterName="train", principalArn=role_of(account))
    assert plan.rules() == rules | (set() if in_plan else UNDECIDED)


@pytest.mark.parametrize(
    ("admits", "subject"), [([], "b cluster train"), (["8.8.8.0/24"], "b cluster train within 8.8.8.0/24")]
)
def test_a_public_endpoints_finding_says_whom_it_admits(plan, admits, subject):
    cluster(plan, planned_site(plan), endpointPublicAccess=True, publicAccessCidrs=admits)
    assert [(finding.rule, finding.subject) for finding in plan.verify().findings] == [("internet-exposure", subject)]


@pytest.mark.parametrize(("endpoint", "rules"), [({}, EXPOSED), ({"endpointPublicAccess": False}, set())])
def test_a_public_endpoint_is_reported_even_without_the_clusters_subnets(plan, endpoint, rules):
    plan.add("eks.Cluster", name="train", vpcConfig={"subnetIds": ["subnet-0123456789abcdef0"], **endpoint})
    assert plan.rules() == rules | {"undecided"}


@pytest.mark.parametrize(("limited", "rules"), [(False, EXPOSED), (True, set())])
def test_a_node_groups_key_opens_ssh_unless_it_names_the_sources(plan, limited, rules):
    network, _, public = plan.network()
    public.values["mapPublicIpOnLaunch"] = True
    config = {"subnetIds": [public.id], "endpointPublicAccess": False}
    made = plan.add("eks.Cluster", vpcConfig=config, accessConfig={"authenticationMode": "API"})
    access = {"ec2SshKey": "ops", "sourceSecurityGroupIds": [network["defaultSecurityGroupId"]] * limited}
    plan.add("eks.NodeGroup", clusterName=made["name"], subnetIds=[public.id], remoteAccess=access)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("account", "trusts", "rules"),
    [(B, None, set()), (A, A, set()), (A, B, {"tenant-access"}), (OUTSIDER, None, UNDECIDED)],
)
def test_a_pods_target_role_is_judged_by_its_trust(plan, account, trusts, rules):
    if trusts:
        plan.add("iam.Role", account=account, name="ops", assumeRolePolicy=policy(root(trusts), "sts:AssumeRole", None))
    plan.add("eks.PodIdentityAssociation", clusterName="train", targetRoleArn=role_of(account))
    assert plan.rules() == rules


def test_an_identity_provider_is_a_doubt(plan):
    cluster(plan, planned_site(plan))
    plan.add("eks.IdentityProviderConfig", clusterName="train", oidc={"identityProviderConfigName": "okta"})
    [finding] = plan.verify().findings
    assert (finding.rule, finding.subject) == ("undecided", "b identity provider okta of cluster train")


@pytest.mark.parametrize("kind", ["eks.NodeGroup", "eks.FargateProfile"])
@pytest.mark.parametrize(("name", "rules"), [("train", set()), ("elsewhere", UNDECIDED)])
def test_nodes_need_their_cluster(plan, kind, name, rules):
    site = planned_site(plan)
    cluster(plan, site)
    plan.add(kind, clusterName=name, subnetIds=[site.subnet])
    assert plan.rules() == rules


def test_a_clusters_parts_are_the_same_in_the_plan_and_the_cloud(plan, cloud):
    site, deployed = planned_site(plan), deployed_site(cloud)
    plan.add(
        "eks.FargateProfile", clusterName=cluster(plan, site).id, fargateProfileName="jobs", subnetIds=[site.subnet]
    )
    client, role = deployed.client("eks"), role_of(deployed.account)
    config, access = {"subnetIds": [deployed.subnet]}, {"authenticationMode": "API"}
    client.create_cluster(name="train", roleArn=role, resourcesVpcConfig=config, accessConfig=access)
    entry, grant = (
        {"clusterName": "train", "principalArn": role_of(A)},
        {"policyArn": VIEW, "accessScope": {"type": "cluster"}},
    )
    plan.add("eks.AccessPolicyAssociation", **entry, **grant)
    client.create_access_entry(**entry)
    client.associate_access_policy(**entry, **grant)
    client.create_fargate_profile(
        clusterName="train",
        fargateProfileName="jobs",
        podExecutionRoleArn=role,
        subnets=[deployed.subnet],
        selectors=[{"namespace": "jobs"}],
    )
    planned, found = plan.estate(), deployed.read(eks.SERVICE)
    pods = [("train Fargate profile jobs", ["subnet"], [None], False)]
    assert workloads(found, deployed) == workloads(planned, site) == pods
    for estate in (planned, found):
        names = {resource.name for resource in estate.access.resources.values()}
        assert names == {"train", "AmazonEKSViewPolicy in cluster train"}


@pytest.mark.parametrize("kind", ["ecs.Service", "ecs.TaskSet"])
@pytest.mark.parametrize(("public", "rules"), [(True, EXPOSED), (False, set())])
def test_tasks_with_public_addresses_are_exposed(plan, kind, public, rules):
    site = planned_site(plan)
    plan.add(
        kind, networkConfiguration={"subnets": [site.subnet], "securityGroups": [site.group], "assignPublicIp": public}
    )
    assert plan.rules() == rules


@pytest.mark.parametrize(("in_plan", "rules"), [(True, set()), (False, UNDECIDED)])
def test_tasks_that_share_their_hosts_interfaces_need_their_cluster(plan, in_plan, rules):
    plan.add("ecs.Service", cluster=plan.add("ecs.Cluster").id if in_plan else "elsewhere")
    assert plan.rules() == rules


def test_a_service_is_the_same_in_the_plan_and_the_cloud(plan, cloud):
    site, deployed = planned_site(plan), deployed_site(cloud)
    network = {"subnets": [site.subnet], "securityGroups": [site.group], "assignPublicIp": True}
    plan.add("ecs.Service", name="web", networkConfiguration=network)
    client = deployed.client("ecs")
    client.create_cluster(clusterName="default")
    client.register_task_definition(family="web", containerDefinitions=[{"name": "web", "image": "web", "memory": 128}])
    network = {"subnets": [deployed.subnet], "securityGroups": [deployed.group], "assignPublicIp": "ENABLED"}
    client.create_service(
        serviceName="web", taskDefinition="web", desiredCount=0, networkConfiguration={"awsvpcConfiguration": network}
    )
    found = workloads(deployed.read(ecs.SERVICE), deployed)
    assert found == workloads(plan.estate(), site) == [("ECS service web", ["subnet"], ["group"], True)]


@pytest.mark.parametrize(("subnets", "rules"), [([], EXPOSED), (["subnet-1"], {"unmodelled"})])
def test_an_express_service_never_passes(plan, subnets, rules):
    plan.add("ecs.ExpressGatewayService", networkConfigurations=[{"subnets": subnets}])
    assert plan.rules() == rules


@pytest.mark.parametrize(("ingress", "rules"), [({}, EXPOSED), ({"isPubliclyAccessible": False}, set())])
def test_an_app_runner_service_is_public_unless_it_says_otherwise(plan, ingress, rules):
    plan.add("apprunner.Service", serviceName="web", networkConfiguration={"ingressConfiguration": ingress})
    assert plan.rules() == rules


@pytest.mark.parametrize(("account", "rules"), [(B, set()), (A, UNDECIDED)])
def test_a_private_app_runner_service_may_admit_only_its_own_vpc(plan, account, rules):
    plan.add("apprunner.VpcIngressConnection", ingressVpcConfiguration={"vpcId": plan.network(account)[0].id})
    assert plan.rules() == rules


@pytest.mark.parametrize("public", [True, False])
def test_a_live_app_runner_service_is_the_planned_entrance(plan, public):
    network = {"ingressConfiguration": {"isPubliclyAccessible": public}}
    arn = plan.add("apprunner.Service", serviceName="shop", networkConfiguration=network)["arn"]
    service = {"ServiceName": "shop", "ServiceId": "0" * 32, "ServiceArn": arn, "CreatedAt": 0, "UpdatedAt": 0}
    service |= {"Status": "RUNNING", "SourceConfiguration": {}, "InstanceConfiguration": {}}
    service |= {"AutoScalingConfigurationSummary": {}}
    service["NetworkConfiguration"] = {"IngressConfiguration": {"IsPubliclyAccessible": public}}
    deployed = read_stubbed(
        apprunner.SERVICE,
        ("apprunner list_services", {"ServiceSummaryList": [{"ServiceArn": arn}]}),
        ("apprunner describe_service", {"Service": service}),
        ("apprunner list_vpc_connectors", {"VpcConnectors": []}),
    ).stated(Entrance)
    assert (deployed, bool(deployed)) == (plan.estate().stated(Entrance), public)


@pytest.mark.parametrize("public", [True, False])
def test_a_rule_can_open_the_group_that_eks_makes(plan, public):
    site = planned_site(plan)
    group = cluster(plan, site)["vpcConfig"]["clusterSecurityGroupId"]
    rule = {"ipProtocol": "tcp", "fromPort": 22, "toPort": 22, "cidrIpv4": "0.0.0.0/0" if public else "10.2.0.0/16"}
    plan.add("vpc.SecurityGroupIngressRule", securityGroupId=group, **rule)
    plan.add("ec2.Instance", subnetId=site.subnet, vpcSecurityGroupIds=[group], associatePublicIpAddress=True)
    assert plan.rules() == (EXPOSED if public else set())


@pytest.mark.parametrize(
    ("account", "scope", "places"),
    [
        (A, {"type": "cluster"}, ["cluster train"]),
        (A, {"type": "namespace", "namespaces": ["shared"]}, ["namespace shared of cluster train"]),
        (B, {"type": "cluster"}, []),
        (MANAGEMENT, {"type": "cluster"}, []),
    ],
)
def test_an_access_policy_is_judged_with_its_scope(plan, account, scope, places):
    principal = root(account)["AWS"]
    plan.add(
        "eks.AccessPolicyAssociation", clusterName="train", principalArn=principal, policyArn=VIEW, accessScope=scope
    )
    subjects = [finding.subject.partition(";")[0] for finding in plan.verify().findings]
    assert subjects == [f"a -> b use access policy AmazonEKSViewPolicy in {place}" for place in places]
