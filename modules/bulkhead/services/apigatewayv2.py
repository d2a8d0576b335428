"""Amazon API Gateway's HTTP and WebSocket APIs, which are always on the internet, and their links into VPCs."""

from collections.abc import Iterator

from bulkhead.services import cognito
from bulkhead.services.apigateway import PUBLISHES_ROUTES, SHAPES_MESSAGES, execution_arn, route_facts, stage_outputs
from bulkhead.services.base import openapi
from bulkhead.services.base.facts import Workload
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.openapi import ApiRoute
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

# Only this route of a WebSocket API can have an authoriser. If the API lacks it, anyone can connect.
_CONNECT = "$connect"


def _link(arn: str, name: str, subnet_ids: list[str], group_ids: list[str]) -> Workload:
    return Workload(arn, f"VPC link {name}", subnet_ids, group_ids)


def _state(plan: Plan, resource: PlannedResource, api: Item, *routes: ApiRoute) -> None:
    plan.state(resource, *route_facts(api, routes, cognito.planned_user_pools(plan)))


def _api(plan: Plan, resource: PlannedResource) -> None:
    arn, is_websocket = (
        execution_arn(resource.region, resource.account, resource.id),
        resource["protocolType"] == "WEBSOCKET",
    )
    api = plan.remember({"Arn": arn, "Name": resource["name"], "IsWebSocket": is_websocket}, f"the API {resource.id}")
    if resource["target"]:  # This is AWS's "quick create", which makes one route with no authoriser.
        _state(plan, resource, api, ApiRoute(resource["routeKey"] or "$default", has_authoriser=False))
    if resource["body"]:
        _state(plan, resource, api, *openapi.routes(openapi.load(resource["body"])))


def _authorizer(plan: Plan, resource: PlannedResource) -> None:
    issuer = (resource["jwtConfiguration"] or {}).get("issuer")
    plan.remember({"Issuers": [issuer] if issuer else []}, f"the authorizer {resource.id}")


def _connected_apis(plan: Plan) -> Item:
    """Return the IDs of the APIs that have a route $connect, as keys. The plan is searched once."""
    if (found := plan.find("the APIs with $connect")) is None:
        routes = (route for route in plan.by_type["apigatewayv2.Route"] if route["routeKey"] == _CONNECT)
        found = plan.remember(dict.fromkeys(route["apiId"] for route in routes), "the APIs with $connect")
    return found


def _route(plan: Plan, resource: PlannedResource) -> None:
    key, api_id = resource["routeKey"], resource["apiId"]
    elsewhere = {"Arn": execution_arn(resource.region, resource.account, api_id), "Name": api_id, "IsWebSocket": False}
    api = plan.find(f"the API {api_id}") or elsewhere
    if api["IsWebSocket"] and key != _CONNECT:
        if api_id not in _connected_apis(plan):
            _state(plan, resource, api, ApiRoute(_CONNECT, has_authoriser=False))
        return
    has_authoriser = (resource["authorizationType"] or "NONE") != "NONE"
    authoriser = has_authoriser and plan.find(f"the authorizer {resource['authorizerId']}")
    has_backend = not key.startswith("OPTIONS ") or bool(resource["target"])
    _state(plan, resource, api, ApiRoute(key, has_authoriser, authoriser["Issuers"] if authoriser else (), has_backend))


def _vpc_link(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _link(resource["arn"], resource["name"], resource["subnetIds"], resource["securityGroupIds"]))


def _list_apis(caller: Calls) -> Listed:
    pools = cognito.listed_user_pools(caller)
    for listed in caller.listed("apigatewayv2 get_apis", "Items"):
        api = {"Arn": execution_arn(caller.region, account_of(caller), listed["ApiId"]), "Name": listed["Name"]}
        routes = list(_list_routes(caller, listed["ApiId"]))
        if routes and listed["ProtocolType"] == "WEBSOCKET":
            routes = [route for route in routes if route.key == _CONNECT] or [ApiRoute(_CONNECT, has_authoriser=False)]
        yield from route_facts(api, routes, pools)


def _list_routes(caller: Calls, api_id: str) -> Iterator[ApiRoute]:
    issuers: dict[str, list[str]] = {}
    for route in caller.listed("apigatewayv2 get_routes", "Items", ApiId=api_id):
        kind, authoriser_id = route.get("AuthorizationType", "NONE"), route.get("AuthorizerId", "")
        if kind == "JWT" and authoriser_id not in issuers:
            found = caller.one("apigatewayv2 get_authorizer", ApiId=api_id, AuthorizerId=authoriser_id)
            issuers[authoriser_id] = [found["JwtConfiguration"]["Issuer"]]
        yield ApiRoute(route["RouteKey"], kind != "NONE", issuers.get(authoriser_id, ()), bool(route.get("Target")))


def _list_links(caller: Calls) -> Listed:
    for link in caller.listed("apigatewayv2 get_vpc_links", "Items"):
        arn = f"arn:aws:apigateway:{caller.region}::/vpclinks/{link['VpcLinkId']}"
        yield _link(arn, link["Name"], link["SubnetIds"], link.get("SecurityGroupIds", []))


def _api_outputs(made: Item) -> Item:
    return {
        "executionArn": execution_arn(made["region"], made["account"], made["id"]),
        "apiEndpoint": f"https://{made['id']}.execute-api.{made['region']}.amazonaws.com",
    }


SERVICE = Service(
    "API Gateway v2",
    {
        "apigatewayv2.Api": Modelled(_api, arn="apigateway:{region}::/apis/{id}", outputs=_api_outputs),
        "apigatewayv2.Authorizer": Modelled(_authorizer),
        "apigatewayv2.Route": Modelled(_route),
        "apigatewayv2.VpcLink": Modelled(_vpc_link, arn="apigateway:{region}::/vpclinks/{id}"),
        "apigatewayv2.ApiMapping": Harmless(PUBLISHES_ROUTES),
        "apigatewayv2.Deployment": Harmless(PUBLISHES_ROUTES),
        "apigatewayv2.DomainName": Harmless(
            PUBLISHES_ROUTES, despite=("domainNameConfiguration.securityPolicy", "mutualTlsAuthentication")
        ),
        "apigatewayv2.Integration": Harmless("Only those whom its routes let in can reach its backend."),
        "apigatewayv2.IntegrationResponse": SHAPES_MESSAGES,
        "apigatewayv2.Model": SHAPES_MESSAGES,
        "apigatewayv2.RouteResponse": SHAPES_MESSAGES,
        "apigatewayv2.RoutingRule": Harmless(PUBLISHES_ROUTES),
        "apigatewayv2.Stage": Harmless(
            f"{PUBLISHES_ROUTES} Its logs stay in its account.",
            id="{name}",
            arn="apigateway:{region}::/apis/{apiId}/stages/{name}",
            outputs=lambda made: stage_outputs(made, made["apiId"], made["name"]),
            despite=("accessLogSettings.destinationArn",),
        ),
    },
    after=("Cognito",),
    clients=("apigatewayv2",),
    regional=(_list_apis, _list_links),
)
