"""The sandbox answers the calls with which the provider applies everyday Terraform."""

import pytest
from botocore.exceptions import ClientError

from support.planner import A


def test_a_shares_principals_and_permissions_read_back(cloud):
    ram, permission = cloud.client("ram"), "arn:aws:ram::aws:permission/AWSRAMDefaultPermissionSubnet"
    ram.create_resource_share(name="another")
    arn = ram.create_resource_share(name="applied", permissionArns=[permission])["resourceShare"]["resourceShareArn"]

    def principals():
        found = ram.get_resource_share_associations(associationType="PRINCIPAL", resourceShareArns=[arn])
        return [association["associatedEntity"] for association in found["resourceShareAssociations"]]

    ram.associate_resource_share(resourceShareArn=arn, principals=[A])
    assert principals() == [A]
    ram.disassociate_resource_share(resourceShareArn=arn, principals=[A])
    assert principals() == []
    assert ram.list_resource_share_permissions(resourceShareArn=arn)["permissions"] == [{"arn": permission}]
    [share] = ram.get_resource_shares(resourceOwner="SELF", resourceShareArns=[arn])["resourceShares"]
    assert share["name"] == "applied"


def test_a_path_that_moto_lacks_is_not_implemented(cloud):
    with pytest.raises(ClientError, match="NotImplemented"):
        cloud.client("ram").list_replace_permission_associations_work()


def test_a_subnet_is_found_by_its_ipv6_association(cloud):
    ec2 = cloud.client("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.77.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.77.0.0/24", Ipv6CidrBlock="2001:db8::/64")["Subnet"]
    [association] = subnet["Ipv6CidrBlockAssociationSet"]
    asked = {"Name": "ipv6-cidr-block-association.association-id", "Values": [association["AssociationId"]]}
    assert [found["SubnetId"] for found in ec2.describe_subnets(Filters=[asked])["Subnets"]] == [subnet["SubnetId"]]
    assert association["Ipv6CidrBlockState"] == {"State": "associated"}


def test_a_root_volume_needs_no_size_and_an_images_snapshot_is_its_owners(cloud):
    ec2, image = cloud.client("ec2"), "ami-0123456789abcdef7"
    [described] = ec2.describe_images(ImageIds=[image])["Images"]
    root = {"DeviceName": described["RootDeviceName"], "Ebs": {"Encrypted": True}}
    [instance] = ec2.run_instances(ImageId=image, MinCount=1, MaxCount=1, BlockDeviceMappings=[root])["Instances"]
    ec2.terminate_instances(InstanceIds=[instance["InstanceId"]])
    snapshot = described["BlockDeviceMappings"][0]["Ebs"]["SnapshotId"]
    everyones, own = (
        {found["SnapshotId"] for found in ec2.describe_snapshots(**asked)["Snapshots"]}
        for asked in ({}, {"OwnerIds": ["self"]})
    )
    assert snapshot in everyones - own
