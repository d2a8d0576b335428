"""Databases, caches, brokers, warehouses and search domains: where they run, and whom their policies admit."""

import json

import pytest

from bulkhead.services import (
    elasticache,
    memorydb,
    mq,
    msk,
    opensearch,
    opensearch_serverless,
    redshift,
    redshift_serverless,
)
from bulkhead.services.base.facts import Entrance
from support.planner import A, B, policy, root
from support.stubbed import read_stubbed
from support.workloads import EXPOSED, UNDECIDED, Site, deployed_site, planned_site, workloads


def in_group(kind, group_input, groups_input, **more):
    """Return a function that adds a resource which takes its subnets from a subnet group."""

    def add(plan, site, **inputs):
        group = plan.add(f"{kind.partition('.')[0]}.SubnetGroup", subnetIds=[site.subnet])
        return plan.add(kind, **{group_input: group.id, groups_input: [site.group]}, **more, **inputs)

    return add


def in_subnets(kind, subnets_input, groups_input, **more):
    return lambda plan, site, **inputs: plan.add(
        kind, **{subnets_input: [site.subnet], groups_input: [site.group]}, **more, **inputs
    )


def cluster_member(module, group_input):
    def add(plan, site, **inputs):
        cluster = in_group(f"{module}.Cluster", group_input, "vpcSecurityGroupIds")(plan, site)
        return plan.add(f"{module}.ClusterInstance", clusterIdentifier=cluster.id, **inputs)

    return add


def replica(plan, site, **inputs):
    source = in_group("rds.Instance", "dbSubnetGroupName", "vpcSecurityGroupIds")(plan, site)
    plan.add(
        "rds.Instance", "replica", replicateSourceDb=source["identifier"], vpcSecurityGroupIds=[site.group], **inputs
    )


def kafka(plan, site, publiclyAccessible=False):
    access = {"publicAccess": {"type": "SERVICE_PROVIDED_EIPS" if publiclyAccessible else "DISABLED"}}
    nodes = {"clientSubnets": [site.subnet], "securityGroups": [site.group], "connectivityInfo": access}
    return plan.add("msk.Cluster", clusterName="main", brokerNodeGroupInfo=nodes)


def search(plan, site, publiclyAccessible=False, module="opensearch", **inputs):
    network = (
        {} if publiclyAccessible else {"vpcOptions": {"subnetIds": [site.subnet], "securityGroupIds": [site.group]}}
    )
    return plan.add(f"{module}.Domain", domainName="main", **network, **inputs)


MAY_BE_PUBLIC = {
    "database": in_group("rds.Instance", "dbSubnetGroupName", "vpcSecurityGroupIds"),
    "replica": replica,
    "aurora": cluster_member("rds", "dbSubnetGroupName"),
    "neptune": cluster_member("neptune", "neptuneSubnetGroupName"),
    "redshift": in_group("redshift.Cluster", "clusterSubnetGroupName", "vpcSecurityGroupIds", clusterIdentifier="main"),
    "workgroup": in_subnets("redshiftserverless.Workgroup", "subnetIds", "securityGroupIds", workgroupName="main"),
    "activemq": in_subnets("mq.Broker", "subnetIds", "securityGroups", engineType="ActiveMQ", brokerName="main"),
    "rabbitmq": in_subnets("mq.Broker", "subnetIds", "securityGroups", engineType="RabbitMQ", brokerName="main"),
    "kafka": kafka,
    "opensearch": search,
    "elasticsearch": lambda plan, site, **inputs: search(plan, site, module="elasticsearch", **inputs),
}
STORES = MAY_BE_PUBLIC | {
    "docdb": cluster_member("docdb", "dbSubnetGroupName"),
    "elastic docdb": in_subnets("docdb.ElasticCluster", "subnetIds", "vpcSecurityGroupIds"),
    "proxy": in_subnets("rds.Proxy", "vpcSubnetIds", "vpcSecurityGroupIds"),
    "cache": in_group("elasticache.Cluster", "subnetGroupName", "securityGroupIds", clusterId="main"),
    "replicated cache": in_group("elasticache.ReplicationGroup", "subnetGroupName", "securityGroupIds"),
    "serverless cache": in_subnets("elasticache.ServerlessCache", "subnetIds", "securityGroupIds"),
    "memorydb": in_group("memorydb.Cluster", "subnetGroupName", "securityGroupIds", name="main"),
}


@pytest.mark.parametrize("store", STORES)
def test_a_private_store_has_an_interface_and_passes(plan, store):
    site = planned_site(plan)
    STORES[store](plan, site)
    assert {(found.subnet.id, found.groups) for found in plan.estate().network.interfaces} == {
        (site.subnet, (site.group,))
    }
    assert plan.rules() == set()


@pytest.mark.parametrize("store", MAY_BE_PUBLIC)
def test_a_public_store_is_exposed(plan, store):
    STORES[store](plan, planned_site(plan), publiclyAccessible=True)
    assert plan.rules() == EXPOSED


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("lacking", ["subnet", "group"])
def test_a_store_in_a_network_that_is_not_in_the_plan_is_undecided(plan, store, lacking):
    STORES[store](plan, Site(**vars(planned_site(plan)) | {lacking: "made-elsewhere"}))
    assert plan.rules() == UNDECIDED


def test_an_undecided_store_can_be_waived(plan):
    plan.add("rds.ClusterInstance", clusterIdentifier="made-elsewhere")
    [finding] = plan.verify().findings
    waiver = {"rule": "undecided", "subject": finding.subject, "reason": "Another team owns the cluster."}
    assert plan.rules(waiver | {"expires": "2999-01-01"}) == set()


def domain_policy(plan, site, account):
    document = policy(root(account), "es:ESHttp*", f"{search(plan, site)['arn']}/*")
    plan.add("opensearch.DomainPolicy", domainName="main", accessPolicies=document)


def kafka_policy(plan, site, account):
    arn = kafka(plan, site)["arn"]
    plan.add("msk.ClusterPolicy", clusterArn=arn, policy=policy(root(account), "kafka:CreateVpcConnection", arn))


def namespace_policy(plan, site, account):
    arn = STORES["redshift"](plan, site)["clusterNamespaceArn"]
    plan.add(
        "redshift.ResourcePolicy",
        resourceArn=arn,
        policy=policy(root(account), "redshift:CreateInboundIntegration", arn),
    )


def authorization(kind, **inputs):
    """Return a function that sets the input `account`, which the planner would take for the resource's own."""
    return lambda plan, site, account: plan.add(kind, **inputs).values.update(account=account)


GRANTS = {
    "domain policy": domain_policy,
    "inline domain policy": lambda plan, site, account: search(
        plan, site, accessPolicies=policy(root(account), "es:*")
    ),
    "domain endpoint": authorization("opensearch.AuthorizeVpcEndpointAccess", domainName="main"),
    "collections": lambda plan, site, account: plan.add(
        "opensearch.ServerlessAccessPolicy", type="data", policy=json.dumps([{"Principal": [root(account)["AWS"]]}])
    ),
    "kafka policy": kafka_policy,
    "namespace policy": namespace_policy,
    "warehouse endpoint": authorization("redshift.EndpointAuthorization", clusterIdentifier="main"),
    "data share": lambda plan, site, account: plan.add(
        "redshift.DataShareAuthorization",
        dataShareArn=f"arn:aws:redshift:us-east-1:{B}:datashare:1/sales",
        consumerIdentifier=account,
    ),
}


@pytest.mark.parametrize("grant", GRANTS)
@pytest.mark.parametrize(("account", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_a_grant_to_another_tenant_is_found(plan, grant, account, rules):
    GRANTS[grant](plan, planned_site(plan), account)
    assert plan.rules() == rules


@pytest.mark.parametrize("public", [True, False])
def test_a_domain_may_allow_everyone_only_in_a_vpc(plan, public):
    search(plan, planned_site(plan), public, accessPolicies=policy("*", "es:*"))
    assert plan.rules() == ({"internet-exposure", "outside-access", "tenant-access"} if public else set())


def test_an_open_policy_of_a_domain_that_is_not_in_the_plan_is_undecided(plan):
    plan.add("opensearch.DomainPolicy", domainName="main", accessPolicies=policy("*", "es:*"))
    assert plan.rules() == UNDECIDED


@pytest.mark.parametrize(("account", "rules"), [(A, {"data-transfer"}), (B, set())])
@pytest.mark.parametrize("way", ["export", "integration", "audit logs"])
def test_a_copy_of_a_database_must_not_go_to_another_tenant(plan, way, account, rules):
    plan.add("s3.Bucket", account=account, bucket="copies")
    if way == "export":
        plan.add("rds.ExportTask", s3BucketName="copies")
    elif way == "integration":
        target = f"arn:aws:redshift-serverless:us-east-1:{account}:namespace/1"
        plan.add("rds.Integration", sourceArn=f"arn:aws:rds:us-east-1:{B}:cluster:main", targetArn=target)
    else:
        plan.add("redshift.Logging", clusterIdentifier="main", bucketName="copies")
    assert plan.rules() == rules


def deploy_cache(site):
    client = site.client("elasticache")
    client.create_cache_subnet_group(
        CacheSubnetGroupName="main", CacheSubnetGroupDescription="", SubnetIds=[site.subnet]
    )
    client.create_cache_cluster(
        CacheClusterId="main",
        Engine="memcached",
        CacheNodeType="cache.t3.micro",
        NumCacheNodes=1,
        CacheSubnetGroupName="main",
        SecurityGroupIds=[site.group],
    )


def deploy_memorydb(site):
    client = site.client("memorydb")
    client.create_subnet_group(SubnetGroupName="main", SubnetIds=[site.subnet])
    client.create_cluster(
        ClusterName="main",
        NodeType="db.t4g.small",
        ACLName="acl",
        SubnetGroupName="main",
        SecurityGroupIds=[site.group],
    )


def deploy_redshift(site):
    client = site.client("redshift")
    client.create_cluster_subnet_group(ClusterSubnetGroupName="main", Description="main", SubnetIds=[site.subnet])
    client.create_cluster(
        ClusterIdentifier="main",
        NodeType="ra3.large",
        MasterUsername="admin",
        ClusterSubnetGroupName="main",
        VpcSecurityGroupIds=[site.group],
        PubliclyAccessible=False,
    )


def deploy_broker(site):
    site.client("mq").create_broker(
        BrokerName="main",
        DeploymentMode="SINGLE_INSTANCE",
        EngineType="ACTIVEMQ",
        HostInstanceType="mq.m5.large",
        PubliclyAccessible=False,
        SubnetIds=[site.subnet],
        SecurityGroups=[site.group],
        Users=[],
    )


def deploy_kafka(site):
    nodes = {"ClientSubnets": [site.subnet], "SecurityGroups": [site.group], "InstanceType": "kafka.m5.large"}
    cluster = {"BrokerNodeGroupInfo": nodes, "KafkaVersion": "3.6.0", "NumberOfBrokerNodes": 1}
    site.client("kafka").create_cluster_v2(ClusterName="main", Provisioned=cluster)


def deploy_domain(site):
    options = {"SubnetIds": [site.subnet], "SecurityGroupIds": [site.group]}
    site.client("opensearch").create_domain(DomainName="main", VPCOptions=options)


@pytest.mark.parametrize(
    ("store", "module", "deploy"),
    [
        ("cache", elasticache, deploy_cache),
        ("memorydb", memorydb, deploy_memorydb),
        ("redshift", redshift, deploy_redshift),
        ("activemq", mq, deploy_broker),
        ("kafka", msk, deploy_kafka),
        ("opensearch", opensearch, deploy_domain),
    ],
)
def test_the_plan_and_the_cloud_agree(plan, cloud, store, module, deploy):
    site, deployed = planned_site(plan), deployed_site(cloud)
    STORES[store](plan, site)
    deploy(deployed)
    assert workloads(deployed.read(module.SERVICE), deployed) == workloads(plan.estate(), site) != []


@pytest.mark.parametrize("public", [True, False])
def test_a_collections_network_policy_is_the_same_in_the_plan_and_the_cloud(plan, cloud, public):
    name = "public" if public else "private"
    rules = [{"ResourceType": "collection", "Resource": [f"collection/{name}"]}]
    inputs = {"name": name, "type": "network", "policy": json.dumps([{"Rules": rules, "AllowFromPublic": public}])}
    plan.add("opensearch.ServerlessSecurityPolicy", **inputs)
    deployed = deployed_site(cloud)
    deployed.client("opensearchserverless").create_security_policy(**inputs)
    for estate in (plan.estate(), deployed.read(opensearch_serverless.SERVICE)):
        assert (f"search collection/{name}" in [entrance.what for _, entrance in estate.stated(Entrance)]) is public


def test_live_warehouse_shares_are_read():
    arn = f"arn:aws:redshift:us-east-1:{B}"
    snapshot = {"SnapshotArn": f"{arn}:snapshot:main/nightly", "SnapshotIdentifier": "nightly"}
    consumers = [{"ConsumerIdentifier": A, "Status": "ACTIVE"}, {"ConsumerIdentifier": "ADX", "Status": "DEAUTHORIZED"}]
    estate = read_stubbed(
        redshift.SERVICE,
        ("redshift describe_clusters", {}),
        (
            "redshift describe_cluster_snapshots",
            {"Snapshots": [snapshot | {"AccountsWithRestoreAccess": [{"AccountId": A}]}]},
        ),
        (
            "redshift describe_data_shares",
            {"DataShares": [{"DataShareArn": f"{arn}:datashare:1/sales", "DataShareAssociations": consumers}]},
        ),
    )
    assert {
        resource.name: [statement["Principal"] for statement in resource.policies[0].document["Statement"]]
        for resource in estate.access.resources.values()
    } == {"nightly": [{"AWS": A}], "sales": [{"AWS": A}]}


def test_a_live_workgroup_and_its_policy_are_read(plan):
    site, document = planned_site(plan), policy(root(A), "redshift-serverless:CreateEndpointAccess")
    arn = STORES["workgroup"](plan, site)["arn"]
    group = {"workgroupArn": arn, "workgroupName": "main", "subnetIds": [site.subnet], "securityGroupIds": [site.group]}
    estate = read_stubbed(
        redshift_serverless.SERVICE,
        ("redshift-serverless list_workgroups", {"workgroups": [group]}),
        ("redshift-serverless list_snapshots", {}),
        ("redshift-serverless get_resource_policy", {"resourcePolicy": {"policy": document}}),
        ("redshift-serverless list_namespaces", {"namespaces": []}),
    )
    assert workloads(estate, site) == workloads(plan.estate(), site)
    assert estate.access.resources[arn].policies[0].document == document
