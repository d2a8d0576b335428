"""Amazon EBS: volumes, and the snapshots and machine images that can be shared."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import repeatable
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.resources import Resource, ResourceKind, shared_resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Harmless, Service

MACHINE_IMAGE = ResourceKind("machine image", "ec2", actions=("ec2:RunInstances",), is_shared=True)
DISK_SNAPSHOT = ResourceKind("disk snapshot", "ec2", actions=("ec2:CreateVolume",), is_shared=True)


def _list_disks(caller: Calls) -> Listed:
    """List the account's own machine images and disk snapshots, with the accounts that they are shared with."""
    images = caller.listed("ec2 describe_images", "Images", Owners=["self"])
    for image in images:
        image |= caller.one("ec2 describe_image_attribute", ImageId=image["ImageId"], Attribute="launchPermission")
        image.setdefault("LaunchPermissions", [])
    yield "Images", images
    snapshots = caller.listed("ec2 describe_snapshots", "Snapshots", OwnerIds=["self"])
    for snapshot in snapshots:
        arguments = {"SnapshotId": snapshot["SnapshotId"], "Attribute": "createVolumePermission"}
        snapshot["CreateVolumePermissions"] = caller.listed(
            "ec2 describe_snapshot_attribute", "CreateVolumePermissions", **arguments
        )
    yield "Snapshots", snapshots


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("Images"):
        arn, name = f"arn:aws:ec2:{responses.current.region}::image/{item['ImageId']}", item.get("Name")
        yield shared_resource_from(responses, MACHINE_IMAGE, arn, name or item["ImageId"], item, "LaunchPermissions")
    for item in responses.items_of("Snapshots"):
        arn = f"arn:aws:ec2:{responses.current.region}::snapshot/{item['SnapshotId']}"
        yield shared_resource_from(responses, DISK_SNAPSHOT, arn, item["SnapshotId"], item, "CreateVolumePermissions")


SERVICE = Service(
    "EBS",
    {
        "ebs.EncryptionByDefault": Harmless("It only encrypts new disks.", import_id=repeatable),
        "ebs.Volume": Harmless(
            "A disk can be attached only in its own account.",
            holds_data=True,
            is_encrypted=lambda resource: resource["encrypted"],
        ),
    },
    kinds=(MACHINE_IMAGE, DISK_SNAPSHOT),
    clients=("ec2",),
    regional=(_list_disks,),
    keys=("Images", "Snapshots"),
    parse=_parse,
)
