"""Amazon MemoryDB: clusters, which run in subnets and never have a public address."""

from bulkhead.services.base.facts import Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import listed_subnets, state_workloads, subnet_group, subnets_of_group


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    name, groups = f"MemoryDB cluster {resource['name']}", resource["securityGroupIds"]
    subnet_ids = subnets_of_group(plan, resource, "memorydb", resource["subnetGroupName"])
    state_workloads(plan, resource, Workload(resource["arn"], name, subnet_ids, groups))


def _list_clusters(caller: Calls) -> Listed:
    clusters = caller.listed("memorydb describe_clusters", "Clusters")
    listed = caller.listed("memorydb describe_subnet_groups", "SubnetGroups") if clusters else ()
    subnet_ids = {group["Name"]: listed_subnets(group) for group in listed}
    for cluster in clusters:
        name, groups = f"MemoryDB cluster {cluster['Name']}", list(values_at(cluster, "SecurityGroups.SecurityGroupId"))
        yield Workload(cluster["ARN"], name, subnet_ids.get(cluster.get("SubnetGroupName"), ()), groups)


_USERS = "It only says who may sign in, among those whom the network lets reach the cluster."

SERVICE = Service(
    "MemoryDB",
    {
        "memorydb.SubnetGroup": subnet_group("memorydb", "subnetgroup/"),
        "memorydb.Cluster": Modelled(
            _cluster,
            holds_data=True,
            id="{name}",
            arn="memorydb:{region}:{account}:cluster/{name}",
            despite=("networkType", "numReplicasPerShard"),  # Its replicas are in the same subnets.
        ),
        "memorydb.MultiRegionCluster": Harmless("It joins clusters of one account, which are each judged."),
        "memorydb.Snapshot": Harmless("It cannot be shared with another account.", holds_data=True),
        "memorydb.ParameterGroup": Harmless("It only tunes the engine.", id="{name}"),
        "memorydb.Acl": Harmless(_USERS, id="{name}"),
        "memorydb.User": Harmless(_USERS, id="{userName}"),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    clients=("memorydb",),
    regional=(_list_clusters,),
    permissions=("memorydb:DescribeClusters", "memorydb:DescribeSubnetGroups"),
)
