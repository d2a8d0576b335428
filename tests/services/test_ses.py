import pytest

from bulkhead.services import ses
from bulkhead.services.base.facts import ResourcePolicy
from support.planner import A, B, policy, root


@pytest.mark.parametrize(("who", "rules"), [(A, {"tenant-access"}), (B, set())])
@pytest.mark.parametrize(
    ("kind", "key", "output"),
    [("ses.IdentityPolicy", "identity", "arn"), ("sesv2.EmailIdentityPolicy", "emailIdentity", "domain")],
)
def test_an_identitys_policy_is_judged(plan, kind, key, output, who, rules):
    domain = plan.add("ses.DomainIdentity", domain="example.com")
    plan.add(kind, policy=policy(root(who), "ses:SendEmail", domain["arn"]), **{key: domain[output]})
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    document, client = policy(root(A), "ses:SendEmail"), cloud.client("sesv2")
    plan.add("sesv2.EmailIdentityPolicy", emailIdentity="example.com", policyName="send", policy=document)
    client.create_email_identity(EmailIdentity="example.com")
    client.create_email_identity_policy(EmailIdentity="example.com", PolicyName="send", Policy=document)
    assert list(plan.estate().stated(ResourcePolicy)) == list(cloud.read(ses.SERVICE).stated(ResourcePolicy)) != []
