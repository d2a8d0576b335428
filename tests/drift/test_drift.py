"""Changes made behind Pulumi's back."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from bulkhead.sandbox import control
from bulkhead.sandbox.folder import SandboxFolder
from support.estate import in_vpc, instances, peering_routes, tags


def mendable(user):
    """All that the test changes by hand, apart from IDs."""
    groups = in_vpc(user, "tenant-a", "describe_security_groups", "SecurityGroups")
    rules = sorted(
        (group["GroupId"], rule.get("FromPort", 0), allowed["CidrIp"])
        for group in groups
        for rule in group["IpPermissions"]
        for allowed in rule["IpRanges"]
    )
    policies = user.aws("tenant-a", "iam").list_role_policies(RoleName="sandbox-deploy")["PolicyNames"]
    versioning = user.aws("tenant-a", "s3").get_bucket_versioning(Bucket=user.outputs["tenant-a"]["data_bucket"])
    return peering_routes(user, "tenant-a"), rules, policies, versioning["Status"]


def traces(user):
    folder = SandboxFolder(user.home / "sandbox" / "sandbox")
    state = {path: path.read_bytes() for path in folder.state.rglob("*") if path.is_file()}
    return control.ask(folder.record())["writes"], state


@pytest.mark.exhaustive
def test_drift_is_reported_with_its_effect_and_then_undone(copy):
    deployed = mendable(copy)
    routes, ec2 = peering_routes(copy, "tenant-a"), copy.aws("tenant-a", "ec2")
    table, platform_range = routes[0]
    [hosts] = (
        group["GroupId"]
        for group in in_vpc(copy, "tenant-a", "describe_security_groups", "SecurityGroups")
        if tags(group).get("Name", "").endswith("gpu-hosts")
    )
    ec2.delete_route(RouteTableId=table, DestinationCidrBlock=platform_range)
    peering = copy.outputs["tenant-a"]["peering_id"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock="10.20.0.0/16", VpcPeeringConnectionId=peering)
    ec2.authorize_security_group_ingress(GroupId=hosts, IpProtocol="tcp", FromPort=80, ToPort=80, CidrIp="0.0.0.0/0")
    ec2.revoke_security_group_ingress(GroupId=hosts, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp=platform_range)
    everything = json.dumps(
        {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
    )
    copy.aws("tenant-a", "iam").put_role_policy(RoleName="sandbox-deploy", PolicyName="more", PolicyDocument=everything)
    copy.aws("tenant-a", "iam").delete_role_permissions_boundary(RoleName="sandbox-deploy")
    bucket = copy.outputs["tenant-a"]["data_bucket"]
    copy.aws("tenant-a", "s3").put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Suspended"})

    before = traces(copy)
    found = copy.json("drift", status=1)
    assert traces(copy) == before
    assert sorted((resource["op"], resource["type"]) for resource in found["resources"]) == [
        ("create", "ec2.Route"),
        ("create", "iam.RolePolicy"),
        ("create", "vpc.SecurityGroupIngressRule"),
        ("delete", "ec2.Route"),
        ("delete", "vpc.SecurityGroupIngressRule"),
        ("update", "iam.Role"),
        ("update", "s3.BucketVersioning"),
    ]
    assert found["verdict"] != "holds"
    assert "22" in str(found["access"]["lost"])

    assert copy.json("drift", "--fix", "--yes")["verdict"] == "holds"
    assert mendable(copy) == deployed
    assert copy.json("drift")["resources"] == []


def deny(**condition):
    statement = {
        "Effect": "Deny",
        "Action": "ecr:*",
        "Resource": "*",
        **({"Condition": condition} if condition else {}),
    }
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def revocation(hours_ago):
    issued = datetime.now(UTC) - timedelta(hours=hours_ago)
    return deny(DateLessThan={"aws:TokenIssueTime": f"{issued:%Y-%m-%dT%H:%M:%SZ}"})


@pytest.mark.exhaustive
def test_a_repair_neither_loses_a_host_nor_lifts_what_contains_an_incident(copy):
    iam, ec2, role = copy.aws("tenant-b", "iam"), copy.aws("tenant-b", "ec2"), {"RoleName": "sandbox-flow-logs"}
    deployed = set(iam.list_role_policies(**role)["PolicyNames"])
    added = {"AWSRevokeOlderSessions": revocation(11), "long-ago": revocation(13), "freeze": deny(), "thaw": deny()}
    for name, document in added.items():
        iam.put_role_policy(**role, PolicyName=name, PolicyDocument=document)
    host = copy.outputs["tenant-b"]["gpu_hosts"]["gpu-0"]["id"]
    address = ec2.allocate_address()["AllocationId"]
    association = ec2.associate_address(InstanceId=host, AllocationId=address)["AssociationId"]
    fix = ("drift", "--fix", "--yes", "--only=tenant-b", "--lift-denial=*thaw*", "--lift-denial=*Revoke*")

    refused = copy.json(*fix, status=1)
    assert [(finding["rule"], finding["subject"]) for finding in refused["findings"]] == [
        ("data-loss", "tenant-b/ec2.Instance/gpu-0")
    ]
    assert host in {instance["InstanceId"] for instance in instances(copy, "tenant-b")}
    assert set(iam.list_role_policies(**role)["PolicyNames"]) == deployed | set(added)

    ec2.disassociate_address(AssociationId=association)
    assert [kept["name"] for kept in copy.json(*fix)["kept"]] == ["the policy freeze, on flow-logs"]
    assert set(iam.list_role_policies(**role)["PolicyNames"]) == deployed | {"AWSRevokeOlderSessions", "freeze"}
