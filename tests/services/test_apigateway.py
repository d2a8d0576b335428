import json

import pytest

from bulkhead.services import apigateway, apigatewayv2
from bulkhead.services.base.facts import Entrance, Workload
from support.planner import A, B, policy, root
from support.stubbed import read_stubbed

OPEN = {"internet-exposure"}
PRIVATE = {"endpointConfiguration": {"types": "PRIVATE"}}
ANY_METHOD = ("execute-api:Invoke", "execute-api:/*")
CLOSED_POOL = {"adminCreateUserConfig": {"allowAdminCreateUserOnly": True}}


def add_method(plan, api, method="GET", integration="AWS_PROXY", **inputs):
    part = plan.add("apigateway.Resource", restApi=api.id, parentId=api["rootResourceId"], pathPart="orders")
    place = {"restApi": api.id, "resourceId": part.id, "httpMethod": method}
    plan.add("apigateway.Integration", **place, type=integration)
    plan.add("apigateway.Method", **place, **{"authorization": "NONE"} | inputs)


@pytest.mark.parametrize(
    ("api", "method", "rules"),
    [
        ({}, {}, OPEN),
        ({}, {"apiKeyRequired": True}, OPEN),
        ({}, {"authorization": "AWS_IAM"}, set()),
        ({}, {"method": "OPTIONS", "integration": "MOCK"}, set()),
        ({}, {"method": "OPTIONS"}, OPEN),
        (PRIVATE, {}, set()),
        ({"policy": policy(root(B), *ANY_METHOD)}, {}, set()),
        ({"policy": policy("*", *ANY_METHOD)}, {}, {"outside-access", "tenant-access"}),
    ],
)
def test_a_method_with_no_authoriser_is_open_unless_a_policy_decides(plan, api, method, rules):
    add_method(plan, plan.add("apigateway.RestApi", **api), **method)
    assert plan.rules() == rules


@pytest.mark.parametrize(("account", "rules"), [(A, {"tenant-access"}), (B, set())])
def test_a_private_api_admits_those_who_have_its_endpoint(plan, account, rules):
    vpc, subnet, _ = plan.network(account)
    link = {"serviceName": "com.amazonaws.us-east-1.execute-api", "vpcEndpointType": "Interface"}
    endpoint = plan.add("ec2.VpcEndpoint", account=account, vpcId=vpc.id, subnetIds=[subnet.id], **link)
    api = plan.add("apigateway.RestApi", **PRIVATE)
    document = policy("*", *ANY_METHOD, StringEquals={"aws:SourceVpce": endpoint.id})
    plan.add("apigateway.RestApiPolicy", restApiId=api.id, policy=document)
    assert plan.rules() - {"default-group"} == rules


@pytest.mark.parametrize(("pool", "rules"), [({}, OPEN), (CLOSED_POOL, set())])
@pytest.mark.parametrize("is_rest", [True, False])
def test_an_authoriser_is_as_open_as_its_user_pool(plan, is_rest, pool, rules):
    users = plan.add("cognito.UserPool", **pool)
    if is_rest:
        api = plan.add("apigateway.RestApi")
        authoriser = plan.add("apigateway.Authorizer", restApi=api.id, providerArns=[users["arn"]])
        add_method(plan, api, authorization="COGNITO_USER_POOLS", authorizerId=authoriser.id)
    else:
        in_api = {"apiId": plan.add("apigatewayv2.Api", protocolType="HTTP").id}
        tokens = {"issuer": f"https://{users['endpoint']}"}
        authoriser = plan.add("apigatewayv2.Authorizer", **in_api, jwtConfiguration=tokens)
        plan.add("apigatewayv2.Route", **in_api, routeKey="GET /", authorizationType="JWT", authorizerId=authoriser.id)
    assert plan.rules() == rules


@pytest.mark.parametrize(
    ("api", "routes", "rules"),
    [
        ({}, {"$default": None}, OPEN),
        ({}, {"$default": "AWS_IAM"}, set()),
        ({"target": "https://example.com"}, {}, OPEN),
        ({"protocolType": "WEBSOCKET"}, {"send": None}, OPEN),
        ({"protocolType": "WEBSOCKET"}, {"send": None, "$connect": "CUSTOM"}, set()),
    ],
)
def test_a_route_with_no_authoriser_is_open(plan, api, routes, rules):
    made = plan.add("apigatewayv2.Api", **{"protocolType": "HTTP"} | api)
    for key, kind in routes.items():
        plan.add("apigatewayv2.Route", key, apiId=made.id, routeKey=key, authorizationType=kind)
    assert plan.rules() == rules


def body(**operation):
    schemes = {"signed": {"x-amazon-apigateway-authtype": "awsSigv4"}, "key": {"type": "apiKey"}}
    return json.dumps({"paths": {"/orders": {"get": operation}}, "components": {"securitySchemes": schemes}})


@pytest.mark.parametrize("kind", ["apigateway.RestApi", "apigatewayv2.Api"])
@pytest.mark.parametrize(
    ("text", "rules"),
    [
        (body(), OPEN),
        (body(security=[{"key": []}]), OPEN),
        (body(security=[{"signed": []}]), set()),
        ("paths:\n  /orders:\n    x-amazon-apigateway-any-method: {}\n", OPEN),
        ("paths: [", {"undecided"}),
    ],
)
def test_the_routes_of_an_openapi_body_are_judged(plan, kind, text, rules):
    plan.add(kind, body=text)
    assert plan.rules() == rules


ACCOUNT = ("sts get_caller_identity", {"Account": B})


def test_the_listing_of_an_http_api_states_what_the_plan_does(plan):
    api, google = plan.add("apigatewayv2.Api", name="shop", protocolType="HTTP"), "https://accounts.google.com"
    authoriser = plan.add("apigatewayv2.Authorizer", apiId=api.id, jwtConfiguration={"issuer": google})
    plan.add("apigatewayv2.Route", apiId=api.id, routeKey="GET /", authorizationType="JWT", authorizerId=authoriser.id)
    plan.add("apigatewayv2.Route", apiId=api.id, routeKey="$default")
    subnet_ids = [plan.network()[1].id]
    link = plan.add("apigatewayv2.VpcLink", name="in", subnetIds=subnet_ids, securityGroupIds=[])
    listed = {"ApiId": api.id, "Name": "shop", "ProtocolType": "HTTP", "RouteSelectionExpression": "$request.path"}
    routes = [{"RouteKey": "GET /", "AuthorizationType": "JWT", "AuthorizerId": "jwt"}, {"RouteKey": "$default"}]
    links = [{"VpcLinkId": link.id, "Name": "in", "SubnetIds": subnet_ids, "SecurityGroupIds": []}]
    planned = plan.estate()
    deployed = read_stubbed(
        apigatewayv2.SERVICE,
        ("apigatewayv2 get_apis", {"Items": [listed]}),
        ACCOUNT,
        ("apigatewayv2 get_routes", {"Items": routes}),
        ("apigatewayv2 get_authorizer", {"JwtConfiguration": {"Issuer": google}}),
        ("apigatewayv2 get_vpc_links", {"Items": links}),
    )
    assert (deployed.stated(Entrance), deployed.stated(Workload)) == (
        planned.stated(Entrance),
        planned.stated(Workload),
    )
    assert (len(deployed.stated(Entrance)), len(deployed.stated(Workload))) == (2, 1)


def test_the_listing_of_a_rest_api_states_what_the_plan_does(plan):
    document = policy(root(A), *ANY_METHOD)
    shop, guarded = (
        plan.add("apigateway.RestApi", name="shop"),
        plan.add("apigateway.RestApi", "guarded", policy=document),
    )
    add_method(plan, shop)
    apis = [
        {"id": shop.id, "name": "shop"},
        {"id": guarded.id, "name": "guarded", "policy": json.dumps(document)[1:-1]},
    ]
    parts = [{"path": "/"}, {"path": "/orders", "resourceMethods": {"GET": {"authorizationType": "NONE"}}}]
    deployed = read_stubbed(
        apigateway.SERVICE,
        ("apigateway get_rest_apis", {"items": apis}),
        ACCOUNT,
        ("apigateway get_authorizers", {"items": []}),
        ("apigateway get_resources", {"items": parts}),
        ACCOUNT,
    )
    for estate in (plan.estate(), deployed):
        assert [fact.what for _, fact in estate.stated(Entrance)] == ["route GET /orders of API shop"]
        [found] = estate.access.resources[guarded["executionArn"]].policies
        assert found.document["Statement"][0]["Resource"] == [f"{guarded['executionArn']}/*"]
