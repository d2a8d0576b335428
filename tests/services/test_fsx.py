import pytest


@pytest.mark.parametrize("kind", ["fsx.LustreFileSystem", "fsx.OntapFileSystem", "fsx.OpenZfsFileSystem"])
def test_a_file_system_has_an_interface_in_its_subnet(plan, kind):
    vpc, private, _ = plan.network()
    group = plan.add("ec2.SecurityGroup", vpcId=vpc.id).id
    subnets = private.id if kind == "fsx.LustreFileSystem" else [private.id]
    plan.add(kind, "scratch", subnetIds=subnets, securityGroupIds=[group])
    [interface] = plan.estate().network.interfaces
    assert (interface.name, interface.subnet.id, interface.groups) == ("file system scratch", private.id, (group,))
    assert plan.rules() == set()


def test_a_link_that_only_imports_may_name_any_bucket(plan):
    plan.add("fsx.DataRepositoryAssociation", dataRepositoryPath="s3://open-data", fileSystemPath="/data")
    assert plan.rules() == set()
