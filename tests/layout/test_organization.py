import pytest

from support.estate import TENANTS, statements

UNITS = {"audit": "Security", "platform": "Infrastructure", "tenant-a": "Tenants", "tenant-b": "Tenants"}


def unit_of(user, owner):
    organizations = user.aws("management", "organizations")
    [parent] = organizations.list_parents(ChildId=user.account_id(owner))["Parents"]
    return organizations.describe_organizational_unit(OrganizationalUnitId=parent["Id"])["OrganizationalUnit"]


def denials(user, owner):
    organizations = user.aws("management", "organizations")
    attached = organizations.list_policies_for_target(
        TargetId=unit_of(user, owner)["Id"], Filter="SERVICE_CONTROL_POLICY"
    )
    documents = (
        organizations.describe_policy(PolicyId=each["Id"])["Policy"]["Content"] for each in attached["Policies"]
    )
    return [each for document in documents for each in statements(document) if each["Effect"] == "Deny"]


def test_each_account_is_in_its_unit_with_its_own_address(deployed):
    assert {owner: unit_of(deployed, owner)["Name"] for owner in UNITS} == UNITS
    accounts = deployed.aws("management", "organizations").list_accounts()["Accounts"]
    assert len({each["Email"] for each in accounts}) == len(accounts) == len(UNITS) + 1


@pytest.mark.parametrize("tenant", TENANTS)
def test_guardrails_bind_a_tenant(deployed, tenant):
    found = denials(deployed, tenant)
    always = {action for each in found if "Condition" not in each for action in each["Action"]}
    assert always >= {"organizations:LeaveOrganization", "cloudtrail:StopLogging", "ec2:CreateVpcPeeringConnection"}
    [regions] = (each for each in found if "NotAction" in each)
    assert regions["Condition"] == {"StringNotEquals": {"aws:RequestedRegion": "us-east-1"}}
    assert {"iam:*", "route53:*"} <= set(regions["NotAction"])
    [accepting] = (each for each in found if each.get("Action") == ["ec2:AcceptVpcPeeringConnection"])
    platform_vpcs = f"arn:aws:ec2:us-east-1:{deployed.account_id('platform')}:vpc/*"
    assert accepting["Condition"] == {"ArnNotLike": {"ec2:RequesterVpc": platform_vpcs}}


def test_the_platform_may_still_request_peerings(deployed):
    denied = {action for each in denials(deployed, "platform") for action in each.get("Action", ())}
    assert "cloudtrail:StopLogging" in denied
    assert "ec2:CreateVpcPeeringConnection" not in denied


def test_one_trail_writes_to_an_archive_that_tenants_cannot_touch(deployed):
    cloudtrail, s3 = deployed.aws("management", "cloudtrail"), deployed.aws("audit", "s3")
    [trail] = cloudtrail.describe_trails()["trailList"]
    assert all(trail[key] for key in ("IsOrganizationTrail", "IsMultiRegionTrail", "LogFileValidationEnabled"))
    assert cloudtrail.get_trail_status(Name=trail["Name"])["IsLogging"]
    assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == [trail["S3BucketName"]]

    policy = statements(s3.get_bucket_policy(Bucket=trail["S3BucketName"])["Policy"])
    key_policy = deployed.aws("audit", "kms").get_key_policy(KeyId=trail["KmsKeyId"], PolicyName="default")["Policy"]
    grants = [each for each in policy + statements(key_policy)[1:] if each["Effect"] == "Allow"]
    assert len(grants) == 3
    for grant in grants:
        assert grant["Principal"] == {"Service": "cloudtrail.amazonaws.com"}
        assert grant["Condition"]["StringEquals"]["aws:SourceArn"] == trail["TrailARN"]
    [wall] = (each for each in policy if "StringNotEquals" in each["Condition"])
    assert (wall["Effect"], wall["Action"]) == ("Deny", ["s3:*"])
    assert wall["Condition"]["StringNotEquals"]["aws:PrincipalAccount"] == list(
        map(deployed.account_id, ("audit", "management"))
    )


def test_the_management_account_holds_no_workload(deployed):
    assert [vpc["IsDefault"] for vpc in deployed.aws("management", "ec2").describe_vpcs()["Vpcs"]] == [True]
    assert deployed.aws("management", "s3").list_buckets()["Buckets"] == []
