"""The services that let one account watch another: GuardDuty, Security Hub, Config and their like."""

import boto3
import pytest
from botocore.stub import Stubber

from bulkhead.aws_client import Caller
from bulkhead.services import config, detective, guardduty, securityhub
from bulkhead.services.base.facts import Delegation, Transfer
from bulkhead.services.base.members import membership
from support.planner import MANAGEMENT, OUTSIDER, PLATFORM, REGION, A, B

HOLDERS = pytest.mark.parametrize(("holder", "rules"), [(A, {"delegated-access"}), (PLATFORM, set())])


def graph_of(account):
    return f"arn:aws:detective:{REGION}:{account}:graph:{'0' * 32}"


@HOLDERS
@pytest.mark.parametrize(
    ("kind", "key", "account"),
    [
        ("auditmanager.OrganizationAdminAccountRegistration", "adminAccountId", MANAGEMENT),
        ("detective.OrganizationAdminAccount", "accountId", MANAGEMENT),
        ("fms.AdminAccount", "accountId", MANAGEMENT),
        ("guardduty.OrganizationAdminAccount", "adminAccountId", MANAGEMENT),
        ("inspector2.DelegatedAdminAccount", "accountId", MANAGEMENT),
        ("macie2.OrganizationAdminAccount", "adminAccountId", MANAGEMENT),
        ("securityhub.OrganizationAdminAccount", "adminAccountId", MANAGEMENT),
        ("cfg.AggregateAuthorization", "accountId", B),
        ("guardduty.InviteAccepter", "masterAccountId", B),
        ("macie2.InvitationAccepter", "administratorAccountId", B),
        ("securityhub.InviteAccepter", "masterId", B),
    ],
)
def test_only_a_shared_account_may_be_made_an_administrator(plan, kind, key, account, holder, rules):
    plan.add(kind, account=account, **{key: holder})
    assert plan.rules() == rules


@HOLDERS
@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("detective.Member", {"accountId": B}),
        ("guardduty.Member", {"accountId": B}),
        ("inspector2.MemberAssociation", {"accountId": B}),
        ("macie2.Member", {"accountId": B}),
        ("securityhub.Member", {"accountId": B}),
        ("cfg.ConfigurationAggregator", {"organizationAggregationSource": {"allRegions": True}}),
    ],
)
def test_only_a_shared_account_may_watch_others(plan, kind, inputs, holder, rules):
    plan.add(kind, account=holder, **inputs)
    assert plan.rules() == rules


@HOLDERS
def test_a_graphs_arn_names_its_administrator(plan, holder, rules):
    plan.add("detective.InvitationAccepter", graphArn=graph_of(holder))
    assert plan.rules() == rules


def test_an_invitation_from_nobody_is_not_judged(plan):
    plan.add("guardduty.InviteAccepter")
    assert plan.rules() == {"undecided"}


@pytest.mark.parametrize(("account", "is_refused"), [(A, True), (PLATFORM, False), (B, False)])
def test_configs_records_stay_with_their_owner_or_the_platform(plan, account, is_refused):
    plan.add("s3.Bucket", account=account, bucket="records")
    plan.add("cfg.DeliveryChannel", s3BucketName="records")
    assert ("data-transfer" in plan.rules()) == is_refused


def test_the_plan_and_the_cloud_agree_on_config(plan, cloud):
    plan.add("cfg.AggregateAuthorization", accountId=A, authorizedAwsRegion=REGION)
    plan.add("cfg.DeliveryChannel", s3BucketName="records")
    client = cloud.client("config")
    client.put_aggregation_authorization(AuthorizedAccountId=A, AuthorizedAwsRegion=REGION)
    client.put_configuration_recorder(ConfigurationRecorder={"name": "all", "roleARN": f"arn:aws:iam::{B}:role/config"})
    client.put_delivery_channel(DeliveryChannel={"name": "all", "s3BucketName": "records"})
    planned, deployed = plan.estate(), cloud.read(config.SERVICE)
    for fact in (Delegation, Transfer):
        assert list(planned.stated(fact)) == list(deployed.stated(fact)) != []


def test_the_plan_and_the_cloud_agree_on_guarddutys_administrator(plan, cloud):
    plan.add("guardduty.InviteAccepter", masterAccountId=A)
    cloud.client("guardduty").create_detector(Enable=True)
    assert list(cloud.read(guardduty.SERVICE, securityhub.SERVICE).stated(Delegation)) == []
    cloud.client("guardduty").enable_organization_admin_account(AdminAccountId=A)
    assert list(cloud.read(guardduty.SERVICE).stated(Delegation)) == list(plan.estate().stated(Delegation)) != []


def test_detectives_accepted_invitations_are_read_from_every_page():
    caller = Caller(boto3.Session("key", "secret"), REGION)
    first, second = (
        {"Invitations": [{"AccountId": B, "AdministratorId": administrator, "Status": status}]}
        for administrator, status in ((OUTSIDER, "INVITED"), (A, "ENABLED"))
    )
    with Stubber(caller._client("detective")) as stubber:
        stubber.add_response("list_invitations", first | {"NextToken": "more"}, {})
        stubber.add_response("list_invitations", second, {"NextToken": "more"})
        assert list(detective.SERVICE.regional[0](caller)) == [membership(A, "detective.amazonaws.com", B)]
