"""Amazon EBS: volumes, and the snapshots and machine images that can be shared."""

from collections.abc import Iterator
from dataclasses import replace

from bulkhead.services.base.import_ids import repeatable
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind, shared_resource_from
from bulkhead.services.base.responses import Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

MACHINE_IMAGE = ResourceKind("machine image", "ec2", actions=("ec2:RunInstances",), is_shared=True)
DISK_SNAPSHOT = ResourceKind("disk snapshot", "ec2", actions=("ec2:CreateVolume",), is_shared=True)


def _image(plan: Plan, resource: PlannedResource) -> None:
    image = {"ImageId": resource.id, "Name": resource["name"], "LaunchPermissions": [], "Tags": resource.tags}
    plan.add(resource, "Images", image, resource.here("image", resource.id))


def _launch_permission(plan: Plan, resource: PlannedResource) -> None:
    """Share an image. One that is made elsewhere, as by Packer, is judged all the same."""
    unit_arn, image_id = resource["organizationalUnitArn"] or resource["organizationArn"], resource["imageId"]
    recipient = {"OrganizationalUnitArn": unit_arn} if unit_arn else resource["accountId"] or resource["group"] or "all"
    name = resource.here("image", image_id)
    image = plan.find(name) or plan.add(resource, "Images", {"ImageId": image_id, "LaunchPermissions": []}, name)
    image["LaunchPermissions"].append(recipient)


def _snapshot(plan: Plan, resource: PlannedResource) -> None:
    snapshot = {"SnapshotId": resource.id, "CreateVolumePermissions": [], "Tags": resource.tags}
    plan.add(resource, "Snapshots", snapshot, resource.here("snapshot", resource.id))


def _volume_permission(plan: Plan, resource: PlannedResource) -> None:
    recipient, snapshot_id = resource["accountId"] or "all", resource["snapshotId"]
    name, unshared = resource.here("snapshot", snapshot_id), {"SnapshotId": snapshot_id, "CreateVolumePermissions": []}
    (plan.find(name) or plan.add(resource, "Snapshots", unshared, name))["CreateVolumePermissions"].append(recipient)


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


_IMAGE = Modelled(_image, holds_data=True, id="ami-{digest}", arn="ec2:{region}::image/{id}")
_SNAPSHOT = Modelled(_snapshot, holds_data=True, id="snap-{digest}", arn="ec2:{region}::snapshot/{id}")
_VOLUME = Harmless(
    "A disk can be attached only in its own account.",
    holds_data=True,
    id="vol-{digest}",
    arn="ec2:{region}:{account}:volume/{id}",
)

SERVICE = Service(
    "EBS",
    {
        "ec2.Ami": _IMAGE,
        "ec2.AmiCopy": replace(_IMAGE, despite=("destinationOutpostArn",)),  # A copy stays in the account.
        "ec2.AmiFromInstance": _IMAGE,
        "ec2.AmiLaunchPermission": Modelled(_launch_permission),
        "ebs.Snapshot": _SNAPSHOT,
        "ebs.SnapshotCopy": _SNAPSHOT,
        "ebs.SnapshotImport": _SNAPSHOT,
        "ec2.SnapshotCreateVolumePermission": Modelled(_volume_permission),
        "ebs.Volume": replace(_VOLUME, is_encrypted=lambda resource: resource["encrypted"]),
        "ebs.VolumeCopy": _VOLUME,
        "ec2.VolumeAttachment": Harmless("The disk and the host are in the same account."),
        "ebs.EncryptionByDefault": Harmless("It only encrypts new disks.", import_id=repeatable),
        "ebs.DefaultKmsKey": Harmless("It only chooses the key of new disks."),
        "ebs.FastSnapshotRestore": Harmless("It only makes a snapshot faster to restore."),
        "ebs.SnapshotBlockPublicAccess": Harmless("It shares nothing, and each share is judged as if it were off."),
        "ec2.ImageBlockPublicAccess": Harmless("It shares nothing, and each share is judged as if it were off."),
    },
    kinds=(MACHINE_IMAGE, DISK_SNAPSHOT),
    clients=("ec2",),
    regional=(_list_disks,),
    keys=("Images", "Snapshots"),
    parse=_parse,
)
