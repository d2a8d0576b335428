import pytest

from bulkhead.estate import live
from bulkhead.estate.parse import parse
from bulkhead.sandbox import clients
from bulkhead.services import organizations
from bulkhead.services.base.facts import Delegation
from bulkhead.services.base.responses import GLOBAL
from support.planner import MANAGEMENT, OUTSIDER, PLATFORM, REGION, A, policy, root

SERVICE = "config.amazonaws.com"


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("organizations.DelegatedAdministrator", lambda who: {"accountId": who, "servicePrincipal": SERVICE}),
        ("cloudtrail.OrganizationDelegatedAdminAccount", lambda who: {"accountId": who}),
        ("organizations.ResourcePolicy", lambda who: {"content": policy(root(who), "organizations:DetachPolicy")}),
    ],
)
@pytest.mark.parametrize(
    ("who", "rules"), [(A, {"delegated-access"}), (OUTSIDER, {"delegated-access"}), (PLATFORM, set())]
)
def test_only_a_shared_account_may_administer_the_others(plan, kind, inputs, who, rules):
    plan.add(kind, account=MANAGEMENT, **inputs(who))
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("kind", "content", "rules"),
    [
        ("SERVICE_CONTROL_POLICY", policy(None, "*"), set()),
        ("BACKUP_POLICY", '{"plans": {"daily": {"rules": {"all": {}}}}}', set()),
        ("BACKUP_POLICY", '{"plans": {"daily": {"rules": {"all": {"copy_actions": {}}}}}}', {"undecided"}),
    ],
)
def test_a_policy_needs_no_organisation_in_the_plan_unless_it_copies_backups(plan, kind, content, rules):
    unit = plan.add("organizations.OrganizationalUnit", account=MANAGEMENT, parentId="r-1234")
    made = plan.add("organizations.Policy", account=MANAGEMENT, type=kind, content=content)
    plan.add("organizations.PolicyAttachment", account=MANAGEMENT, policyId=made.id, targetId=unit.id)
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    client = cloud.client("organizations", MANAGEMENT)
    client.create_organization()
    member = client.create_account(AccountName="tools", Email="tools@example.com")["CreateAccountStatus"]["AccountId"]
    content = policy(root(member), "organizations:AttachPolicy")
    client.register_delegated_administrator(AccountId=member, ServicePrincipal="guardduty.amazonaws.com")
    client.put_resource_policy(Content=content)
    appointed = {"accountId": member, "servicePrincipal": "guardduty.amazonaws.com"}
    plan.add("organizations.DelegatedAdministrator", account=MANAGEMENT, **appointed)
    plan.add("organizations.ResourcePolicy", account=MANAGEMENT, content=content)
    caller = clients.caller(cloud.record, REGION, account_id=MANAGEMENT, unchecked=True)
    deployed = parse(live.read_some(caller, MANAGEMENT, GLOBAL, [organizations.list_tree]))
    assert (deployed.gaps, len(deployed.stated(Delegation))) == ([], 2)
    assert deployed.stated(Delegation) == plan.estate().stated(Delegation)
