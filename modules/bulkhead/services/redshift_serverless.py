"""Amazon Redshift Serverless: workgroups in subnets, and the policies that share them and their snapshots."""

from bulkhead.services import redshift
from bulkhead.services.base.facts import ResourcePolicy, Workload
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads

SERVERLESS_SNAPSHOT = ResourceKind(
    "serverless warehouse snapshot",
    "redshift-serverless",
    ("snapshot",),
    actions=("redshift:RestoreFromClusterSnapshot",),
)
WORKGROUP = ResourceKind(
    "warehouse workgroup", "redshift-serverless", ("workgroup",), actions=("redshift-serverless:CreateEndpointAccess",)
)


def _policy_fact(arn: str, name: str, policy: object) -> ResourcePolicy:
    if ":namespace/" in arn:
        return redshift.namespace_policy(arn, policy)
    kind = WORKGROUP if ":workgroup/" in arn else SERVERLESS_SNAPSHOT
    return ResourcePolicy(kind.name, arn, name, policy, replaces=True)


def _workgroup(plan: Plan, resource: PlannedResource) -> None:
    settings = ("arn", "workgroupName", "subnetIds", "securityGroupIds", "publiclyAccessible")
    plan.remember({"Name": resource["workgroupName"]}, resource["arn"])
    state_workloads(plan, resource, redshift.nodes(*(resource[key] for key in settings)))


def _snapshot(plan: Plan, resource: PlannedResource) -> None:
    plan.remember({"Name": resource["snapshotName"]}, resource["arn"])


def _endpoint(plan: Plan, resource: PlannedResource) -> None:
    """Read a client's endpoint. For another account's workgroup it needs that one's policy, which is judged."""
    name, groups = f"warehouse endpoint {resource['endpointName']}", resource["vpcSecurityGroupIds"]
    state_workloads(plan, resource, Workload(resource["arn"], name, resource["subnetIds"], groups))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    arn = resource["resourceArn"]
    name = (plan.find(arn) or {}).get("Name") or arn.rpartition("/")[2]
    plan.state(resource, _policy_fact(arn, name, resource["policy"]))


def _list_warehouses(caller: Calls) -> Listed:
    names = {}
    for group in caller.listed("redshift-serverless list_workgroups", "workgroups"):
        arn, name = group["workgroupArn"], group["workgroupName"]
        yield redshift.nodes(
            arn, name, group.get("subnetIds", ()), group.get("securityGroupIds", ()), group.get("publiclyAccessible")
        )
        names[arn] = name
    for snapshot in caller.listed("redshift-serverless list_snapshots", "snapshots"):
        if snapshot.get("accountsWithRestoreAccess") or snapshot.get("accountsWithProvisionedRestoreAccess"):
            names[snapshot["snapshotArn"]] = snapshot["snapshotName"]
    for arn, name in names.items():
        call = "redshift-serverless get_resource_policy"
        found = caller.one(call, absent="ResourceNotFoundException", resourceArn=arn)
        yield _policy_fact(arn, name, found.get("resourcePolicy", {}).get("policy"))
    for namespace in caller.listed("redshift-serverless list_namespaces", "namespaces"):
        yield redshift.live_namespace_policy(caller, namespace["namespaceArn"])


SERVICE = Service(
    "Redshift Serverless",
    {
        "redshiftserverless.Workgroup": Modelled(
            _workgroup,
            id="{workgroupName}",
            arn="redshift-serverless:{region}:{account}:workgroup/{digest}",
            despite=("enhancedVpcRouting",),  # It only sends more through the VPC.
        ),
        "redshiftserverless.Snapshot": Modelled(
            _snapshot,
            holds_data=True,
            id="{snapshotName}",
            arn="redshift-serverless:{region}:{account}:snapshot/{digest}",
        ),
        "redshiftserverless.EndpointAccess": Modelled(_endpoint, despite=("ownerAccount",)),
        "redshiftserverless.ResourcePolicy": Modelled(_policy),
        "redshiftserverless.Namespace": Harmless(
            "It is reached only through a workgroup, which is judged.",
            holds_data=True,
            id="{namespaceName}",
            arn="redshift-serverless:{region}:{account}:namespace/{digest}",
        ),
        "redshiftserverless.CustomDomainAssociation": Harmless("It only gives another name to a workgroup."),
        "redshiftserverless.UsageLimit": Harmless("It only caps what a workgroup may cost."),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    kinds=(SERVERLESS_SNAPSHOT, WORKGROUP),
    clients=("redshift-serverless",),
    regional=(_list_warehouses,),
    permissions=(
        "redshift-serverless:GetResourcePolicy",
        "redshift-serverless:ListNamespaces",
        "redshift-serverless:ListSnapshots",
        "redshift-serverless:ListWorkgroups",
    ),
)
