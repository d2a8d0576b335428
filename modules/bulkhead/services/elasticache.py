"""Amazon ElastiCache: caches, which run in subnets and never have a public address."""

from bulkhead.services.base.facts import Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import listed_subnets, state_workloads, subnet_group, subnets_of_group


def _add_nodes(plan: Plan, resource: PlannedResource, name: str) -> None:
    subnet_ids = subnets_of_group(plan, resource, "elasticache", resource["subnetGroupName"])
    groups = resource["securityGroupIds"] or resource["securityGroupNames"]
    state_workloads(plan, resource, Workload(resource["arn"], f"cache {name}", subnet_ids, groups))


def _replication_group(plan: Plan, resource: PlannedResource) -> None:
    name = resource["replicationGroupId"]
    _add_nodes(plan, resource, name)
    plan.remember({"ARN": resource["arn"]}, resource.here("replication group", name))


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    if group := resource["replicationGroupId"]:  # It joins that group, in the same subnets and security groups.
        plan.known(resource.here("replication group", group))
    else:
        _add_nodes(plan, resource, resource["clusterId"])


def _serverless_cache(plan: Plan, resource: PlannedResource) -> None:
    """Read a serverless cache. In a cloud it is a VPC endpoint, which EC2 lists."""
    name, groups = f"cache {resource['name']}", resource["securityGroupIds"]
    state_workloads(plan, resource, Workload(resource["arn"], name, resource["subnetIds"], groups))


def _list_caches(caller: Calls) -> Listed:
    clusters = caller.listed("elasticache describe_cache_clusters", "CacheClusters")
    listed = caller.listed("elasticache describe_cache_subnet_groups", "CacheSubnetGroups") if clusters else ()
    subnet_ids = {group["CacheSubnetGroupName"]: listed_subnets(group) for group in listed}
    by_name = {cluster.get("ReplicationGroupId") or cluster["CacheClusterId"]: cluster for cluster in clusters}
    for name, cluster in by_name.items():
        groups = list(values_at(cluster, "SecurityGroups.SecurityGroupId"))
        yield Workload(cluster["ARN"], f"cache {name}", subnet_ids.get(cluster.get("CacheSubnetGroupName"), ()), groups)


_USERS = "It only says who may sign in, among those whom the network lets reach the cache."

SERVICE = Service(
    "ElastiCache",
    {
        "elasticache.SubnetGroup": subnet_group("elasticache", "subnetgroup:"),
        "elasticache.ReplicationGroup": Modelled(
            _replication_group,
            holds_data=True,
            id="{replicationGroupId}",
            arn="elasticache:{region}:{account}:replicationgroup:{replicationGroupId}",
            # Its logs, which are given by name, and its replicas all stay in the account.
            despite=(
                "globalReplicationGroupId",
                "logDeliveryConfigurations",
                "networkType",
                "nodeGroupConfigurations",
                "replicasPerNodeGroup",
            ),
        ),
        "elasticache.Cluster": Modelled(
            _cluster,
            holds_data=True,
            id="{clusterId}",
            arn="elasticache:{region}:{account}:cluster:{clusterId}",
            despite=("logDeliveryConfigurations", "networkType"),
        ),
        "elasticache.ServerlessCache": Modelled(
            _serverless_cache, holds_data=True, id="{name}", arn="elasticache:{region}:{account}:serverlesscache:{name}"
        ),
        "elasticache.GlobalReplicationGroup": Harmless(
            "It joins caches of one account, which are each judged.",
            despite=(
                "globalReplicationGroupDescription",
                "globalReplicationGroupIdSuffix",
                "primaryReplicationGroupId",
            ),
        ),
        "elasticache.ParameterGroup": Harmless("It only tunes the engine.", id="{name}"),
        "elasticache.ReservedCacheNode": Harmless("It only changes the bill."),
        "elasticache.User": Harmless(_USERS, id="{userId}", arn="elasticache:{region}:{account}:user:{userId}"),
        "elasticache.UserGroup": Harmless(_USERS, id="{userGroupId}"),
        "elasticache.UserGroupAssociation": Harmless(_USERS),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    clients=("elasticache",),
    regional=(_list_caches,),
    permissions=("elasticache:DescribeCacheClusters", "elasticache:DescribeCacheSubnetGroups"),
)
