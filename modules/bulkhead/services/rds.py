"""Amazon RDS: databases and their snapshots. DocumentDB and Neptune are RDS engines, and its calls list them too."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from bulkhead.services.base.facts import Transfer, Workload
from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed, single_call
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, shared_resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import (
    checked_groups,
    declared,
    state_workloads,
    subnet_group,
    subnets_of_group,
)
from bulkhead.services.vpc_filters import groups_or_default

DATABASE_SNAPSHOT = ResourceKind(
    "database snapshot", "rds", actions=("rds:RestoreDBInstanceFromDBSnapshot",), is_shared=True
)


def _placement(plan: Plan, resource: PlannedResource) -> Item:
    """Return the subnets and the security groups of a database or a cluster."""
    name = resource["dbSubnetGroupName"] or resource["neptuneSubnetGroupName"]
    # A replica in its source's region may leave out the subnet group, and then has its source's.
    if not name and (source := resource["replicateSourceDb"]):
        sources = (*declared(plan, "rds.Instance", "arn").get(source, ()), *_named(plan, resource, source))
        name = next((database["dbSubnetGroupName"] for database in sources), None)
    subnet_ids = subnets_of_group(plan, resource, "rds", name)
    groups = groups_or_default(plan, checked_groups(plan, resource, resource["vpcSecurityGroupIds"]), subnet_ids[0])
    return {"SubnetIds": subnet_ids, "GroupIds": groups}


def _named(plan: Plan, resource: PlannedResource, identifier: str) -> Iterator[PlannedResource]:
    namesakes = declared(plan, "rds.Instance", "identifier").get(identifier, ())
    return (other for other in namesakes if (other.account, other.region) == (resource.account, resource.region))


def _add_database(plan: Plan, resource: PlannedResource, name: str, placement: Item) -> None:
    database = {
        "DBInstanceIdentifier": name,
        "DBInstanceArn": resource["arn"],
        "DBSubnetGroup": {"Subnets": [{"SubnetIdentifier": subnet_id} for subnet_id in placement["SubnetIds"]]},
        "VpcSecurityGroups": [{"VpcSecurityGroupId": group_id} for group_id in placement["GroupIds"]],
        "PubliclyAccessible": resource["publiclyAccessible"],
    }
    plan.add(resource, "DBInstances", database)


def _instance(plan: Plan, resource: PlannedResource) -> None:
    _add_database(plan, resource, resource["identifier"], _placement(plan, resource))


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    name, placement = resource["clusterIdentifier"], _placement(plan, resource)
    # These two kinds run without instances that the program declares.
    if resource["engineMode"] == "serverless" or resource["dbClusterInstanceClass"]:
        public = bool(resource["dbClusterInstanceClass"]) and (resource["dbSubnetGroupName"] or "default") == "default"
        plan.state(resource, Workload(resource["arn"], name, placement["SubnetIds"], placement["GroupIds"], public))
    plan.remember(placement, resource.here("database cluster", name))


def _cluster_member(plan: Plan, resource: PlannedResource) -> None:
    """Add an instance or a shard group, which has its cluster's subnets and security groups."""
    cluster = resource.here("database cluster", resource["clusterIdentifier"] or resource["dbClusterIdentifier"])
    _add_database(plan, resource, resource["dbShardGroupIdentifier"] or resource["identifier"], plan.known(cluster))


def _in_subnets(plan: Plan, resource: PlannedResource) -> None:
    """Add a proxy, an endpoint of one, or an elastic cluster. None of them can have a public address."""
    name, subnet_ids = resource["dbProxyEndpointName"] or resource["name"], resource["vpcSubnetIds"]
    workload = Workload(resource["arn"], name, subnet_ids or resource["subnetIds"], resource["vpcSecurityGroupIds"])
    state_workloads(plan, resource, workload)


def _snapshot_row(name_input: str, *, of_cluster: bool) -> Modelled:
    """Return the row of a snapshot, or of a copy of one, whose name is in this input."""
    kind, arn_type = ("DBClusterSnapshot", "cluster-snapshot") if of_cluster else ("DBSnapshot", "snapshot")
    key, arn_output = ("DBClusterSnapshots", "dbClusterSnapshotArn") if of_cluster else ("DBSnapshots", "dbSnapshotArn")

    def read(plan: Plan, resource: PlannedResource) -> None:
        snapshot = {f"{kind}Arn": resource[arn_output], f"{kind}Identifier": resource[name_input]}
        plan.add(resource, key, snapshot | {"Restore": resource["sharedAccounts"] or [], "Tags": resource.tags})

    return Modelled(
        read,
        holds_data=True,
        id=f"{{{name_input}}}",
        arn=f"rds:{{region}}:{{account}}:{arn_type}:{{{name_input}}}",
        outputs=lambda made: {arn_output: made["arn"]},
    )


def integration(plan: Plan, resource: PlannedResource) -> None:
    """Read a zero-ETL integration, which keeps a copy of its source in a warehouse."""
    source = resource["sourceArn"].rpartition(":")[2]
    plan.state(resource, Transfer(f"database {source}", "zero-ETL integration", resource["targetArn"]))


def _is_encrypted(resource: PlannedResource) -> bool:
    """Return whether a database asks for encryption, or takes its storage from something that is judged by itself."""
    sources = ("replicateSourceDb", "replicationSourceIdentifier", "restoreToPointInTime", "snapshotIdentifier")
    is_inherited = resource["storageEncrypted"] is None and any(resource[source] for source in sources)
    return bool(resource["storageEncrypted"]) or is_inherited or resource["engineMode"] == "serverless"


def _cluster_outputs(made: Item) -> Item:
    host = f"{made['digest']}.{made['region']}.rds.amazonaws.com"
    return {
        "endpoint": f"{made['clusterIdentifier']}.cluster-{host}",
        "readerEndpoint": f"{made['clusterIdentifier']}.cluster-ro-{host}",
        "clusterResourceId": f"cluster-{made['digest']}",
    }


def _list_snapshots(caller: Calls) -> Listed:
    """List the manual snapshots, with the accounts that may restore them. Automated ones cannot be shared."""
    snapshots = caller.listed("rds describe_db_snapshots", "DBSnapshots", SnapshotType="manual")
    for snapshot in snapshots:
        name = snapshot["DBSnapshotIdentifier"]
        response = caller.one("rds describe_db_snapshot_attributes", DBSnapshotIdentifier=name)
        snapshot["Restore"] = _values(response["DBSnapshotAttributesResult"].get("DBSnapshotAttributes", ()))
    yield "DBSnapshots", snapshots

    snapshots = caller.listed("rds describe_db_cluster_snapshots", "DBClusterSnapshots", SnapshotType="manual")
    for snapshot in snapshots:
        name = snapshot["DBClusterSnapshotIdentifier"]
        response = caller.one("rds describe_db_cluster_snapshot_attributes", DBClusterSnapshotIdentifier=name)
        result = response["DBClusterSnapshotAttributesResult"]
        snapshot["Restore"] = _values(result.get("DBClusterSnapshotAttributes", ()))
    yield "DBClusterSnapshots", snapshots


def _values(attributes: Iterable[Item]) -> list[str]:
    return [value for attribute in attributes for value in attribute.get("AttributeValues", ())]


def _parse(responses: Responses) -> Iterator[Resource]:
    for key, arn_field, name_field in (
        ("DBSnapshots", "DBSnapshotArn", "DBSnapshotIdentifier"),
        ("DBClusterSnapshots", "DBClusterSnapshotArn", "DBClusterSnapshotIdentifier"),
    ):
        for item in responses.items_of(key):
            yield shared_resource_from(responses, DATABASE_SNAPSHOT, item[arn_field], item[name_field], item, "Restore")


LIST_INSTANCES = single_call("rds describe_db_instances", "DBInstances")

_SUBNET_GROUP = subnet_group(
    "rds",
    "subgrp:",
    import_id=by_listing(
        "rds describe_db_subnet_groups", "DBSubnetGroups", "DBSubnetGroupName", {"DBSubnetGroupName": "name"}
    ),
)
_CLUSTER = Modelled(
    _cluster,
    holds_data=True,
    id="{clusterIdentifier}",
    arn="rds:{region}:{account}:cluster:{clusterIdentifier}",
    outputs=_cluster_outputs,
    is_encrypted=_is_encrypted,
)
# An instance of a cluster holds no data, as the storage is the cluster's.
_MEMBER = Modelled(_cluster_member, id="{identifier}", arn="rds:{region}:{account}:db:{identifier}")
_CLUSTER_SNAPSHOT = _snapshot_row("dbClusterSnapshotIdentifier", of_cluster=True)
_PARAMETERS = Harmless("It only tunes the engine.", id="{name}")
_EVENTS = Harmless("It only reports events, such as a failover, to a topic.")
_ENDPOINT = Harmless("It only names some of a cluster's instances, which are judged.")
_GLOBAL = Harmless("It joins clusters of one account, which are each judged.", id="{globalClusterIdentifier}")
_ROLE = Harmless("It gives the database a role of its own account.")

# Below, `networkType` and its like only choose IPv4 or IPv6, and `destinationRegion` keeps a copy in the account.
SERVICE = Service(
    "RDS",
    {
        "rds.SubnetGroup": _SUBNET_GROUP,
        "docdb.SubnetGroup": _SUBNET_GROUP,
        "neptune.SubnetGroup": _SUBNET_GROUP,
        "rds.Instance": Modelled(
            _instance,
            holds_data=True,
            id="db-{digest}",
            arn="rds:{region}:{account}:db:{identifier}",
            import_id=by_listing(
                "rds describe_db_instances",
                "DBInstances",
                "DBInstanceIdentifier",
                {"DBInstanceIdentifier": "identifier"},
            ),
            is_encrypted=_is_encrypted,
            despite=("networkType", "replicaMode"),
        ),
        "rds.Cluster": replace(_CLUSTER, despite=("networkType",)),
        "docdb.Cluster": replace(_CLUSTER, despite=("networkType",)),
        "neptune.Cluster": _CLUSTER,
        "rds.ClusterInstance": _MEMBER,
        "docdb.ClusterInstance": _MEMBER,
        "neptune.ClusterInstance": _MEMBER,
        "rds.ShardGroup": Modelled(_cluster_member, holds_data=True),
        "docdb.ElasticCluster": Modelled(
            _in_subnets, holds_data=True, id="{arn}", arn="docdb-elastic:{region}:{account}:cluster/{digest}"
        ),
        "rds.Proxy": Modelled(
            _in_subnets,
            id="{name}",
            arn="rds:{region}:{account}:db-proxy:prx-{digest}",
            despite=("endpointNetworkType", "targetConnectionNetworkType"),
        ),
        "rds.ProxyEndpoint": Modelled(_in_subnets, arn="rds:{region}:{account}:db-proxy-endpoint:{digest}"),
        "rds.Snapshot": _snapshot_row("dbSnapshotIdentifier", of_cluster=False),
        "rds.SnapshotCopy": replace(
            _snapshot_row("targetDbSnapshotIdentifier", of_cluster=False), despite=("destinationRegion",)
        ),
        "rds.ClusterSnapshot": _CLUSTER_SNAPSHOT,
        "docdb.ClusterSnapshot": _CLUSTER_SNAPSHOT,
        "neptune.ClusterSnapshot": _CLUSTER_SNAPSHOT,
        "rds.ClusterSnapshotCopy": replace(
            _snapshot_row("targetDbClusterSnapshotIdentifier", of_cluster=True), despite=("destinationRegion",)
        ),
        "rds.Integration": Modelled(integration),
        "rds.ExportTask": Harmless("It only writes to its bucket, which is judged.", writes_to=("s3BucketName",)),
        "rds.OptionGroup": Harmless(
            "It only turns on features of the engine.",
            id="{name}",
            # An option such as Oracle's Enterprise Manager listens on a port of its own, behind these groups.
            unless=("options.dbSecurityGroupMemberships", "options.vpcSecurityGroupMemberships"),
        ),
        "rds.ParameterGroup": _PARAMETERS,
        "rds.ClusterParameterGroup": _PARAMETERS,
        "docdb.ClusterParameterGroup": _PARAMETERS,
        "neptune.ParameterGroup": _PARAMETERS,
        "neptune.ClusterParameterGroup": _PARAMETERS,
        "rds.EventSubscription": _EVENTS,
        "docdb.EventSubscription": _EVENTS,
        "neptune.EventSubscription": _EVENTS,
        "rds.ClusterEndpoint": _ENDPOINT,
        "neptune.ClusterEndpoint": _ENDPOINT,
        "rds.GlobalCluster": _GLOBAL,
        "docdb.GlobalCluster": _GLOBAL,
        "neptune.GlobalCluster": _GLOBAL,
        "rds.RoleAssociation": _ROLE,
        "rds.ClusterRoleAssociation": _ROLE,
        "rds.Certificate": Harmless("It only chooses the authority that signs new databases' certificates."),
        "rds.ClusterActivityStream": Harmless("It writes to a stream that RDS makes in the same account."),
        "rds.CustomDbEngineVersion": Harmless("It only describes the software of an engine."),
        "rds.InstanceAutomatedBackupsReplication": Harmless(
            "It copies backups to another region of the same account.", holds_data=True
        ),
        "rds.InstanceDesiredState": Harmless("It only starts or stops a database."),
        "rds.ProxyDefaultTargetGroup": Harmless("It only tunes a proxy's pool of connections."),
        "rds.ProxyTarget": Harmless("A proxy and its database are in the same VPC and account."),
        "rds.ReservedInstance": Harmless("It only changes the bill."),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    kinds=(DATABASE_SNAPSHOT,),
    clients=("rds",),
    regional=(LIST_INSTANCES, _list_snapshots),
    keys=("DBClusterSnapshots", "DBInstances", "DBSnapshots"),
    parse=_parse,
)
