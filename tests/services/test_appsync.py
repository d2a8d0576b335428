import pytest

from bulkhead.services import appsync
from bulkhead.services.base.facts import Entrance

OPEN = {"internet-exposure"}


@pytest.mark.parametrize(
    ("inputs", "rules"),
    [
        ({"authenticationType": "AWS_IAM"}, set()),
        ({"authenticationType": "API_KEY"}, OPEN),
        ({"authenticationType": "API_KEY", "visibility": "PRIVATE"}, set()),
        ({"additionalAuthenticationProviders": [{"authenticationType": "API_KEY"}]}, OPEN),
        ({"openidConnectConfig": {"issuer": "https://accounts.google.com"}}, OPEN),
        ({"openidConnectConfig": {"issuer": "https://login.example.com"}}, set()),
    ],
)
def test_a_graphql_api_is_as_open_as_its_weakest_way_to_authorise(plan, inputs, rules):
    plan.add("appsync.GraphQLApi", **inputs)
    assert plan.rules() == rules


@pytest.mark.parametrize(("is_closed", "rules"), [(False, OPEN), (True, set())])
def test_an_event_api_is_as_open_as_its_user_pool(plan, is_closed, rules):
    users = plan.add("cognito.UserPool", adminCreateUserConfig={"allowAdminCreateUserOnly": is_closed})
    plan.add("appsync.Api", eventConfig={"authProviders": [{"cognitoConfig": {"userPoolId": users.id}}]})
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    cloud.client("appsync").create_graphql_api(name="shop", authenticationType="API_KEY")
    plan.add("appsync.GraphQLApi", name="shop", authenticationType="API_KEY")
    for estate in (plan.estate(), cloud.read(appsync.SERVICE)):
        assert [fact.what for _, fact in estate.stated(Entrance)] == ["AppSync API shop with a key"]
