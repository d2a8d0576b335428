"""Amazon MSK: Kafka clusters in subnets, and the policies by which other accounts connect to them."""

from collections.abc import Sequence

from bulkhead.services.base.facts import ResourcePolicy, Transfer, Workload
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads

# A client must be allowed to connect before it can use a topic, so the topics need no search of their own.
KAFKA_CLUSTER = ResourceKind(
    "Kafka cluster",
    "kafka",
    ("cluster",),
    actions=("kafka:GetBootstrapBrokers", "kafka-cluster:Connect", "kafka-cluster:AlterCluster"),
)
_PUBLIC = "SERVICE_PROVIDED_EIPS"


def _brokers(arn: str, name: str, subnet_ids: Sequence[str], group_ids: Sequence[str], public: bool) -> Workload:
    return Workload(arn, f"Kafka cluster {name}", subnet_ids, group_ids, public)


def _broker_logs(name: str, bucket: str) -> Transfer:
    return Transfer(f"Kafka cluster {name}", "broker logs", bucket_arn(bucket))


def _policy_fact(arn: str, policy: object) -> ResourcePolicy:
    return ResourcePolicy(KAFKA_CLUSTER.name, arn, arn.split("/")[1], policy, replaces=True)


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    arn, name, nodes = resource["arn"], resource["clusterName"], resource["brokerNodeGroupInfo"]
    public = _PUBLIC in values_at(nodes, "connectivityInfo.publicAccess.type")
    logs = [log for log in values_at(resource["loggingInfo"], "brokerLogs.s3") if log["enabled"]]
    state_workloads(plan, resource, _brokers(arn, name, nodes["clientSubnets"], nodes["securityGroups"], public))
    plan.state(resource, _policy_fact(arn, None), *(_broker_logs(name, log["bucket"]) for log in logs))


def _serverless_cluster(plan: Plan, resource: PlannedResource) -> None:
    arn, name = resource["arn"], resource["clusterName"]
    brokers = (
        _brokers(arn, name, config["subnetIds"], config.get("securityGroupIds"), False)
        for config in resource["vpcConfigs"]
    )
    state_workloads(plan, resource, *brokers)
    plan.state(resource, _policy_fact(arn, None))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _policy_fact(resource["clusterArn"], resource["policy"]))


def _connection(plan: Plan, resource: PlannedResource) -> None:
    """Read a client's end of a connection. It works only if the cluster's policy, which is judged, allows it."""
    name, groups = f"Kafka connection {resource.name}", resource["securityGroups"]
    state_workloads(plan, resource, Workload(resource["arn"], name, resource["clientSubnets"], groups))


def _replicator(plan: Plan, resource: PlannedResource) -> None:
    name, replication = f"Kafka replicator {resource['replicatorName']}", resource["replicationInfoList"]
    interfaces = (
        Workload(resource["arn"], name, config["subnetIds"], config.get("securityGroupsIds"))
        for config in values_at(resource["kafkaClusters"], "vpcConfig")
    )
    state_workloads(plan, resource, *interfaces)
    plan.state(resource, Transfer(name, "replication", replication["targetKafkaClusterArn"]))


def _list_clusters(caller: Calls) -> Listed:
    for cluster in caller.listed("kafka list_clusters_v2", "ClusterInfoList"):
        arn, name = cluster["ClusterArn"], cluster["ClusterName"]
        for nodes in values_at(cluster, "Provisioned.BrokerNodeGroupInfo"):
            public = _PUBLIC in values_at(nodes, "ConnectivityInfo.PublicAccess.Type")
            yield _brokers(arn, name, nodes["ClientSubnets"], nodes.get("SecurityGroups", ()), public)
        for config in values_at(cluster, "Serverless.VpcConfigs"):
            yield _brokers(arn, name, config["SubnetIds"], config.get("SecurityGroupIds", ()), False)
        logs = values_at(cluster, "Provisioned.LoggingInfo.BrokerLogs.S3")
        yield from (_broker_logs(name, log["Bucket"]) for log in logs if log["Enabled"])
        policy = caller.one("kafka get_cluster_policy", absent="NotFoundException", ClusterArn=arn)
        yield _policy_fact(arn, policy.get("Policy") or None)


_ARN = "kafka:{region}:{account}:cluster/{clusterName}/{digest}"
_USERS = Harmless("It only says who may sign in, among those whom the network lets reach the brokers.")

SERVICE = Service(
    "MSK",
    {
        "msk.Cluster": Modelled(
            _cluster,
            holds_data=True,
            id="{arn}",
            arn=_ARN,
            # Public access is read. Another account can connect its VPC only if the cluster's policy allows it.
            despite=("brokerNodeGroupInfo.connectivityInfo",),
        ),
        "msk.ServerlessCluster": Modelled(_serverless_cluster, holds_data=True, id="{arn}", arn=_ARN),
        "msk.ClusterPolicy": Modelled(_policy),
        "msk.VpcConnection": Modelled(_connection, despite=("vpcId",)),  # Its subnets say which VPC it is in.
        "msk.Replicator": Modelled(
            _replicator,
            # These choose what is copied to the one target.
            despite=("replicationInfoList.consumerGroupReplications", "replicationInfoList.topicReplications"),
        ),
        "msk.Topic": Harmless(
            "Whoever can use it must connect to its cluster, which is judged.",
            holds_data=True,
            despite=("replicationFactor",),
        ),
        "msk.Configuration": Harmless("It only tunes the brokers.", outputs=lambda made: {"latestRevision": 1}),
        "msk.ScramSecretAssociation": _USERS,
        "msk.SingleScramSecretAssociation": _USERS,
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    kinds=(KAFKA_CLUSTER,),
    clients=("kafka",),
    regional=(_list_clusters,),
    permissions=("kafka:GetClusterPolicy", "kafka:ListClustersV2"),
)
