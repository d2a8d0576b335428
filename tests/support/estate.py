"""Read the deployed sandbox with boto3. Nothing here looks at Bulkhead's code or at Pulumi's state."""

import json

RANGES = {"platform": "10.0.0.0/16", "tenant-a": "10.10.0.0/16", "tenant-b": "10.20.0.0/16"}
TENANTS = ["tenant-a", "tenant-b"]
PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]


def tags(resource):
    return {tag["Key"]: tag["Value"] for tag in resource.get("Tags", ())}


def vpc_id(user, owner):
    [vpc] = (each for each in user.aws(owner, "ec2").describe_vpcs()["Vpcs"] if each["CidrBlock"] == RANGES[owner])
    return vpc["VpcId"]


def in_vpc(user, owner, call, key):
    """What a `describe_*` call finds in the owner's VPC."""
    wanted = vpc_id(user, owner)
    return [each for each in getattr(user.aws(owner, "ec2"), call)()[key] if each.get("VpcId") == wanted]


def subnets(user, owner, tier):
    return [each for each in in_vpc(user, owner, "describe_subnets", "Subnets") if tags(each)["bulkhead:tier"] == tier]


def serving(candidates, subnet):
    """The route table or the network ACL that a subnet is associated with."""
    [found] = (
        each for each in candidates if any(link.get("SubnetId") == subnet["SubnetId"] for link in each["Associations"])
    )
    return found


def instances(user, owner):
    found = user.aws(owner, "ec2").describe_instances()["Reservations"]
    return [each for reservation in found for each in reservation["Instances"] if each["State"]["Name"] != "terminated"]


def statements(document):
    return (json.loads(document) if isinstance(document, str) else document)["Statement"]


def role(user, owner, purpose):
    return user.aws(owner, "iam").get_role(RoleName=f"sandbox-{purpose}")["Role"]


def permissions(user, owner, purpose):
    return statements(
        user.aws(owner, "iam").get_role_policy(RoleName=f"sandbox-{purpose}", PolicyName=purpose)["PolicyDocument"]
    )
