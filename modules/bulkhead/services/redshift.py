"""Amazon Redshift: warehouses in subnets, and the shares, snapshots and endpoints that other accounts may use."""

import re
from collections.abc import Iterable, Sequence

from bulkhead.services import rds
from bulkhead.services.base.facts import ResourcePolicy, Transfer, Workload
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.shares import shared_with
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled
from bulkhead.services.base.workloads import listed_subnets, state_workloads, subnet_group, subnets_of_group

WAREHOUSE = ResourceKind("warehouse", "redshift", actions=("redshift:CreateEndpointAccess",), is_shared=True)
NAMESPACE = ResourceKind("warehouse namespace", "redshift", ("namespace",))
DATA_SHARE = ResourceKind("data share", "redshift", actions=("redshift:AssociateDataShareConsumer",), is_shared=True)
WAREHOUSE_SNAPSHOT = ResourceKind(
    "warehouse snapshot", "redshift", actions=("redshift:RestoreFromClusterSnapshot",), is_shared=True
)
_ENDED = ("DEAUTHORIZED", "REJECTED")


def _cluster_arn(region: str, account: str, name: str) -> str:
    return f"arn:aws:redshift:{region}:{account}:cluster:{name}"


def nodes(arn: str, name: str, subnet_ids: Sequence[str], group_ids: Sequence[str], public: object) -> Workload:
    """Return the workload of a cluster or a serverless workgroup."""
    return Workload(arn, f"warehouse {name}", subnet_ids, group_ids, bool(public))


def namespace_policy(arn: str, policy: object) -> ResourcePolicy:
    """Return the policy of a cluster's or a serverless namespace, which says who may load data into it."""
    return ResourcePolicy(NAMESPACE.name, arn, re.split("[:/]", arn)[-1], policy, replaces=True)


def _audit_logs(name: str, bucket: str) -> Transfer:
    return Transfer(f"warehouse {name}", "audit logs", bucket_arn(bucket))


def _consumers(arn: str, identifiers: Iterable[str]) -> ResourcePolicy:
    """Return a data share's consumers: accounts, their catalogs, or anyone who subscribes through Data Exchange."""
    accounts = [account[0] if (account := re.search(r"\d{12}$", text)) else "all" for text in identifiers]
    return shared_with(DATA_SHARE, arn, arn.rpartition("/")[2], accounts)


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    name, groups = resource["clusterIdentifier"], resource["vpcSecurityGroupIds"]
    subnet_ids = subnets_of_group(plan, resource, "redshift", resource["clusterSubnetGroupName"])
    public = resource["publiclyAccessible"] or resource["elasticIp"]
    state_workloads(plan, resource, nodes(resource["arn"], name, subnet_ids, groups, public))


def _endpoint(plan: Plan, resource: PlannedResource) -> None:
    """Read a client's endpoint. For another account's cluster it needs an authorisation, which is judged."""
    name, groups = f"warehouse endpoint {resource['endpointName']}", resource["vpcSecurityGroupIds"]
    subnet_ids = subnets_of_group(plan, resource, "redshift", resource["subnetGroupName"])
    state_workloads(plan, resource, Workload(resource.id, name, subnet_ids, groups))


def _endpoint_authorization(plan: Plan, resource: PlannedResource) -> None:
    name = resource["clusterIdentifier"]
    arn = _cluster_arn(resource.region, resource.account, name)
    plan.state(resource, shared_with(WAREHOUSE, arn, name, [resource["account"]]))


def _share_authorization(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _consumers(resource["dataShareArn"], [resource["consumerIdentifier"]]))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, namespace_policy(resource["resourceArn"], resource["policy"]))


def _logging(plan: Plan, resource: PlannedResource) -> None:
    if bucket := resource["bucketName"]:
        plan.state(resource, _audit_logs(resource["clusterIdentifier"], bucket))


def _list_clusters(caller: Calls) -> Listed:
    if not (clusters := caller.listed("redshift describe_clusters", "Clusters")):
        return
    account, listed = (
        account_of(caller),
        caller.listed("redshift describe_cluster_subnet_groups", "ClusterSubnetGroups"),
    )
    subnet_ids = {group["ClusterSubnetGroupName"]: listed_subnets(group) for group in listed}
    for cluster in clusters:
        name, groups = cluster["ClusterIdentifier"], list(values_at(cluster, "VpcSecurityGroups.VpcSecurityGroupId"))
        its_subnets = subnet_ids.get(cluster.get("ClusterSubnetGroupName"), ())
        arn = _cluster_arn(caller.region, account, name)
        yield nodes(arn, name, its_subnets, groups, cluster.get("PubliclyAccessible"))
        logs = caller.one("redshift describe_logging_status", ClusterIdentifier=name)
        if logs.get("LoggingEnabled") and logs.get("BucketName"):
            yield _audit_logs(name, logs["BucketName"])
        if namespace := cluster.get("ClusterNamespaceArn"):
            yield live_namespace_policy(caller, namespace)
    for grant in caller.listed("redshift describe_endpoint_authorization", "EndpointAuthorizationList"):
        name = grant["ClusterIdentifier"]
        yield shared_with(WAREHOUSE, _cluster_arn(caller.region, grant["Grantor"], name), name, [grant["Grantee"]])


def live_namespace_policy(caller: Calls, arn: str) -> ResourcePolicy:
    """Read the policy of a namespace."""
    found = caller.one("redshift get_resource_policy", absent="ResourceNotFoundFault", ResourceArn=arn)
    return namespace_policy(arn, found.get("ResourcePolicy", {}).get("Policy"))


def _list_shares(caller: Calls) -> Listed:
    """List the shared snapshots and the data shares, which can outlive a cluster or belong to a serverless one."""
    for snapshot in caller.listed("redshift describe_cluster_snapshots", "Snapshots", SnapshotType="manual"):
        if accounts := list(values_at(snapshot, "AccountsWithRestoreAccess.AccountId")):
            yield shared_with(WAREHOUSE_SNAPSHOT, snapshot["SnapshotArn"], snapshot["SnapshotIdentifier"], accounts)
    for share in caller.listed("redshift describe_data_shares", "DataShares"):
        associations: list[Item] = share.get("DataShareAssociations", [])
        consumers = [entry["ConsumerIdentifier"] for entry in associations if entry.get("Status") not in _ENDED]
        # A consumer that is an ARN is a namespace of an account that has been authorised already.
        yield _consumers(share["DataShareArn"], [text for text in consumers if not text.startswith("arn:")])


_SNAPSHOTS = Harmless("It only says when snapshots are taken.")
_HSM = "It only says how a cluster reaches the module that holds its keys."

SERVICE = Service(
    "Redshift",
    {
        "redshift.SubnetGroup": subnet_group("redshift", "subnetgroup:"),
        "redshift.Cluster": Modelled(
            _cluster,
            holds_data=True,
            id="{clusterIdentifier}",
            arn="redshift:{region}:{account}:cluster:{clusterIdentifier}",
            outputs=lambda made: {
                "clusterNamespaceArn": f"arn:aws:redshift:{made['region']}:{made['account']}:namespace:{made['digest']}"
            },
            # The one only sends more through the VPC, and the other owns the snapshot that it is restored from.
            despite=("enhancedVpcRouting", "ownerAccount"),
        ),
        "redshift.EndpointAccess": Modelled(_endpoint),
        "redshift.EndpointAuthorization": Modelled(_endpoint_authorization, despite=("vpcIds",)),  # Any VPC counts.
        "redshift.DataShareAuthorization": Modelled(_share_authorization),
        "redshift.ResourcePolicy": Modelled(_policy),
        "redshift.Logging": Modelled(
            _logging, despite=("logDestinationType",)
        ),  # CloudWatch keeps them in the account.
        "redshift.Integration": Modelled(rds.integration),
        "redshift.DataShareConsumerAssociation": Harmless(
            "It only takes up a share that its producer has authorised.",
            despite=("associateEntireAccount", "dataShareArn"),
        ),
        "redshift.ClusterSnapshot": Harmless("The provider has no way to share it.", holds_data=True),
        "redshift.SnapshotCopy": Harmless(
            "It copies snapshots to another region of the same account.",
            despite=("destinationRegion", "snapshotCopyGrantName"),
        ),
        "redshift.SnapshotCopyGrant": Harmless(
            "It only lets Redshift encrypt the account's own copies.", despite=("snapshotCopyGrantName",)
        ),
        "redshift.SnapshotSchedule": _SNAPSHOTS,
        "redshift.SnapshotScheduleAssociation": _SNAPSHOTS,
        "redshift.AuthenticationProfile": Harmless("It only stores settings for the account's own clients."),
        "redshift.ClusterIamRoles": Harmless("It gives the cluster roles of its own account."),
        "redshift.EventSubscription": Harmless("It only reports events, such as a resize, to a topic."),
        "redshift.HsmClientCertificate": Harmless(_HSM),
        "redshift.HsmConfiguration": Harmless(_HSM, despite=("hsmServerPublicCertificate",)),
        "redshift.ParameterGroup": Harmless("It only tunes the engine.", id="{name}"),
        "redshift.ScheduledAction": Harmless("It only pauses, resumes or resizes a cluster."),
        "redshift.UsageLimit": Harmless("It only caps what a feature may cost."),
        "redshift.IdcApplication": Unmodelled("let users of Identity Center, or of a token issuer, query a warehouse"),
        "redshift.NamespaceRegistration": Unmodelled("put a warehouse in a Glue catalog, from where it can be shared"),
        "redshift.Partner": Unmodelled("let a partner's service load data into a database"),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    kinds=(WAREHOUSE, NAMESPACE, DATA_SHARE, WAREHOUSE_SNAPSHOT),
    clients=("redshift",),
    regional=(_list_clusters, _list_shares),
    permissions=(
        "redshift:DescribeClusterSnapshots",
        "redshift:DescribeClusterSubnetGroups",
        "redshift:DescribeClusters",
        "redshift:DescribeDataShares",
        "redshift:DescribeEndpointAuthorization",
        "redshift:DescribeLoggingStatus",
        "redshift:GetResourcePolicy",
    ),
)
