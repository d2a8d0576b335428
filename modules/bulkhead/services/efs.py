"""Amazon EFS: file systems, their policies, the subnets that they are mounted in, and their replicas."""

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Modelled, Service

FILE_SYSTEM = ResourceKind("file system", "elasticfilesystem", ("file-system",), admits_anonymous=False)


def _policy_fact(file_system: Item, policy: object) -> ResourcePolicy:
    name = file_system.get("Name") or file_system["CreationToken"]
    return ResourcePolicy(FILE_SYSTEM.name, file_system["FileSystemArn"], name, policy)


def _file_system(plan: Plan, resource: PlannedResource) -> None:
    name = (resource["tags"] or {}).get("Name")
    file_system = {
        "FileSystemArn": resource["arn"],
        "Name": name,
        "CreationToken": resource["creationToken"] or resource.name,
    }
    plan.state(resource, _policy_fact(plan.remember(file_system, resource.id), None))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _policy_fact(plan.known(resource["fileSystemId"]), resource["policy"]))


def _list_file_systems(caller: Calls) -> Listed:
    for file_system in caller.listed("efs describe_file_systems", "FileSystems"):
        by_id = {"FileSystemId": file_system["FileSystemId"]}
        policy = caller.one("efs describe_file_system_policy", absent="PolicyNotFound", **by_id)
        yield _policy_fact(file_system, policy.get("Policy"))


SERVICE = Service(
    "EFS",
    {
        "efs.FileSystem": Modelled(
            _file_system,
            holds_data=True,
            id="fs-{digest}",
            arn="elasticfilesystem:{region}:{account}:file-system/{id}",
            is_encrypted=lambda resource: resource["encrypted"],
        ),
        "efs.FileSystemPolicy": Modelled(_policy),
    },
    kinds=(FILE_SYSTEM,),
    clients=("efs",),
    regional=(_list_file_systems,),
    permissions=("elasticfilesystem:DescribeFileSystemPolicy", "elasticfilesystem:DescribeFileSystems"),
)
