import pytest

from bulkhead.services import cognito
from bulkhead.services.base.facts import Entrance
from support.planner import REGION, A, B
from support.stubbed import read_stubbed

CLOSED = {"adminCreateUserConfig": {"allowAdminCreateUserOnly": True}}
OPEN = {"internet-exposure"}


@pytest.mark.parametrize(
    ("inputs", "rules"),
    [
        ({}, set()),
        ({"allowUnauthenticatedIdentities": True}, OPEN),
        ({"supportedLoginProviders": {"accounts.google.com": "app"}}, OPEN),
        ({"openidConnectProviderArns": [f"arn:aws:iam::{B}:oidc-provider/login.example.com"]}, set()),
        ({"cognitoIdentityProviders": [{"providerName": f"cognito-idp.example/{REGION}_elsewhere"}]}, {"undecided"}),
    ],
)
def test_an_identity_pool_may_not_admit_strangers(plan, inputs, rules):
    pool = plan.add("cognito.IdentityPool", identityPoolName="app", **inputs)
    plan.add("cognito.IdentityPoolRoleAttachment", identityPoolId=pool.id)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("inputs", "provider", "rules"),
    [
        (CLOSED, "SAML", set()),
        (CLOSED, "Google", OPEN),
        ({}, "SAML", OPEN),
        (CLOSED | {"account": A}, "SAML", {"delegated-access"}),
    ],
)
def test_a_user_pool_counts_only_once_its_tokens_are_accepted(plan, inputs, provider, rules):
    users = plan.add("cognito.UserPool", **inputs)
    plan.add("cognito.IdentityProvider", userPoolId=users.id, providerType=provider)
    assert plan.rules() == set()
    accepted = [{"providerName": users["endpoint"]}]
    plan.add("cognito.IdentityPool", identityPoolName="app", cognitoIdentityProviders=accepted)
    assert plan.rules() == rules


@pytest.mark.parametrize("is_closed", [True, False])
def test_the_listing_states_what_the_plan_does(plan, is_closed):
    users = plan.add("cognito.UserPool", name="people", **(CLOSED if is_closed else {}))
    inputs = {"allowUnauthenticatedIdentities": True, "cognitoIdentityProviders": [{"providerName": users["endpoint"]}]}
    pool = plan.add("cognito.IdentityPool", identityPoolName="app", **inputs)
    named = {"IdentityPoolId": pool.id, "IdentityPoolName": "app"}
    settings = {
        "AllowUnauthenticatedIdentities": True,
        "CognitoIdentityProviders": [{"ProviderName": users["endpoint"]}],
    }
    described = {"Name": "people", "AdminCreateUserConfig": {"AllowAdminCreateUserOnly": is_closed}}
    listed = read_stubbed(
        cognito.SERVICE,
        ("cognito-identity list_identity_pools", {"IdentityPools": [named]}),
        ("cognito-identity describe_identity_pool", named | settings),
        ("sts get_caller_identity", {"Account": B}),
        ("cognito-idp describe_user_pool", {"UserPool": described}),
        ("cognito-idp list_identity_providers", {"Providers": []}),
    ).stated(Entrance)
    assert listed == plan.estate().stated(Entrance)
    assert len(listed) == (1 if is_closed else 2)
