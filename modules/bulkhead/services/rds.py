"""Amazon RDS: databases, and their snapshots."""

from collections.abc import Iterable, Iterator

from bulkhead.services.base.import_ids import by_listing
from bulkhead.services.base.listing import Calls, Listed, single_call
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, shared_resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled
from bulkhead.services.vpc_filters import groups_or_default

DATABASE_SNAPSHOT = ResourceKind(
    "database snapshot", "rds", actions=("rds:RestoreDBInstanceFromDBSnapshot",), is_shared=True
)


def _subnet_group(plan: Plan, resource: PlannedResource) -> None:
    plan.remember({"SubnetIds": resource["subnetIds"]}, resource.here("subnet group", resource["name"]))


def _instance(plan: Plan, resource: PlannedResource) -> None:
    subnet_ids = plan.known(resource.here("subnet group", resource["dbSubnetGroupName"] or "default"))["SubnetIds"]
    groups = groups_or_default(plan, resource["vpcSecurityGroupIds"], subnet_ids[0])
    database = {
        "DBInstanceIdentifier": resource["identifier"],
        "DBInstanceArn": resource["arn"],
        "DBSubnetGroup": {"Subnets": [{"SubnetIdentifier": subnet_id} for subnet_id in subnet_ids]},
        "VpcSecurityGroups": [{"VpcSecurityGroupId": group_id} for group_id in groups],
        "PubliclyAccessible": resource["publiclyAccessible"],
    }
    plan.add(resource, "DBInstances", database)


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

SERVICE = Service(
    "RDS",
    {
        "rds.SubnetGroup": Modelled(
            _subnet_group,
            import_id=by_listing(
                "rds describe_db_subnet_groups", "DBSubnetGroups", "DBSubnetGroupName", {"DBSubnetGroupName": "name"}
            ),
        ),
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
            is_encrypted=lambda resource: resource["storageEncrypted"],
        ),
        "rds.Cluster": Unmodelled(
            "run a database with a public address",
            holds_data=True,
            is_encrypted=lambda resource: resource["storageEncrypted"],
        ),
        "rds.ParameterGroup": Harmless("It only tunes the engine."),
    },
    after=("VPC filters",),
    bears_on_the_network=True,
    kinds=(DATABASE_SNAPSHOT,),
    clients=("rds",),
    regional=(LIST_INSTANCES, _list_snapshots),
    keys=("DBClusterSnapshots", "DBInstances", "DBSnapshots"),
    parse=_parse,
)
