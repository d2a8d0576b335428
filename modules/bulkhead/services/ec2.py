"""Amazon EC2: instances, and the templates that they are launched from."""

import hashlib
import json

from bulkhead.services.base.import_ids import by_listing, by_name_tag
from bulkhead.services.base.listing import INCLUDE_HIDDEN, single_call
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled
from bulkhead.services.vpc_filters import groups_or_default


def _launch_template(plan: Plan, resource: PlannedResource) -> None:
    first = (resource["networkInterfaces"] or [{}])[0]
    public = {"true": True, "false": False}.get(first.get("associatePublicIpAddress"))
    interface = {"Groups": first.get("securityGroups"), "AssociatePublicIpAddress": public}
    plan.remember({"SecurityGroupIds": resource["vpcSecurityGroupIds"], "NetworkInterfaces": [interface]}, resource.id)


def _template_outputs(made: Item) -> Item:
    """Return a template's version. Any change makes a new one, but for a change to the template's own tags."""
    data = json.dumps(
        {key: made[key] for key in sorted(made.keys() - {"tags", "tagsAll", "arn", "digest", "id", "number"})},
        sort_keys=True,
    )
    return {"latestVersion": 10**11 + int(hashlib.sha256(data.encode()).hexdigest(), 16) % 10**11}


def _instance(plan: Plan, resource: PlannedResource) -> None:
    subnet, public = plan.known(resource["subnetId"]), resource["associatePublicIpAddress"]
    groups = groups_or_default(plan, resource["vpcSecurityGroupIds"], resource["subnetId"])
    instance = {
        "InstanceId": resource.id,
        "SubnetId": resource["subnetId"],
        "PrivateIpAddress": resource["privateIp"],
        "PublicIpAddress": (plan.find(f"the address {resource.id}") or {}).get("PublicIp"),
        "PublicAddressPlanned": subnet["MapPublicIpOnLaunch"] if public is None else public,
        "SecurityGroups": [{"GroupId": group_id} for group_id in groups],
        "SourceDestCheck": resource["sourceDestCheck"],
        "IamInstanceProfile": {
            "Arn": f"arn:aws:iam::{resource.account}:instance-profile/{resource['iamInstanceProfile']}"
        },
        "Tags": resource.tags,
    }
    plan.add(resource, "Reservations", {"Instances": [instance]})


SERVICE = Service(
    "EC2",
    {
        "ec2.LaunchTemplate": Modelled(
            _launch_template,
            id="lt-{digest}",
            arn="ec2:{region}:{account}:launch-template/{id}",
            outputs=_template_outputs,
            import_id=by_listing(
                "ec2 describe_launch_templates", "LaunchTemplates", "LaunchTemplateId", {"LaunchTemplateName": "name"}
            ),
            is_encrypted=lambda resource: (
                {disk["ebs"].get("encrypted") for disk in resource["blockDeviceMappings"] or () if "ebs" in disk}
                == {"true"}
            ),
        ),
        "ec2.Instance": Modelled(
            _instance,
            holds_data=True,
            id="i-{digest}",
            arn="ec2:{region}:{account}:instance/{id}",
            import_id=by_name_tag("describe_instances", "Reservations", "InstanceId"),
            is_encrypted=lambda resource: all(
                disk.get("encrypted")
                for disk in (resource["rootBlockDevice"] or {}, *(resource["ebsBlockDevices"] or ()))
            ),
        ),
        "ec2.SpotInstanceRequest": Unmodelled("start a host with a public address", holds_data=True),
        "ec2.KeyPair": Harmless("It only stores a public key."),
        "ec2.PlacementGroup": Harmless("It only says where hosts run."),
        "ec2.Tag": Harmless("It only sets a tag."),
    },
    after=("VPC filters",),
    bears_on_the_network=True,
    clients=("ec2",),
    regional=(single_call("ec2 describe_instances", "Reservations", **INCLUDE_HIDDEN),),
    keys=("Reservations",),
)
