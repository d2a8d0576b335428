"""Amazon API Gateway's REST APIs: the methods that anyone can call, and the policies that say who may."""

import json
from collections.abc import Iterable, Iterator

from bulkhead.services import cognito
from bulkhead.services.base import openapi
from bulkhead.services.base.documents import json_object, one_or_many
from bulkhead.services.base.facts import Entrance, Fact, ResourcePolicy
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.openapi import ApiRoute
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

API = ResourceKind("API", "execute-api", parts={"/": ("execute-api-general",)}, admits_anonymous=True)


def execution_arn(region: str, account: str, api_id: str) -> str:
    return f"arn:aws:execute-api:{region}:{account}:{api_id}"


def route_facts(api: Item, routes: Iterable[ApiRoute], pools: cognito.UserPools) -> Iterator[Fact]:
    """Yield who can use each route of an API of either kind. An API key is no authoriser, as AWS itself warns."""
    for route in routes if not api.get("IsClosed") else ():
        what = f"route {route.key} of API {api['Name']}"
        if route.is_open:
            yield Entrance(what, api["Arn"], "it has no authoriser")
        yield from cognito.admitted_by_tokens(route.issuers, pools, what, api["Arn"])


def _policy_fact(api: Item, policy: object) -> ResourcePolicy:
    """Return an API's policy with its resources in full, as API Gateway stores it."""

    def in_full(resource: str) -> str:
        return api["Arn"] + resource.removeprefix("execute-api:") if resource.startswith("execute-api:") else resource

    document = json_object(policy, "policy")
    statements = [
        statement
        | {
            key: list(map(in_full, one_or_many(statement[key])))
            for key in ("Resource", "NotResource")
            if key in statement
        }
        for statement in one_or_many(document["Statement"])
    ]
    return ResourcePolicy(API.name, api["Arn"], api["Name"], document | {"Statement": statements}, replaces=True)


def _new_api(arn: str, name: str, endpoint_types: object) -> Item:
    """Return an API. It is closed if it is private or has a policy, as then only a policy can let a caller in."""
    return {"Arn": arn, "Name": name, "IsClosed": "PRIVATE" in one_or_many(endpoint_types)}


def _api_of(plan: Plan, api_id: str) -> Item:
    return plan.known(f"the REST API {api_id}")


def _set_policy(plan: Plan, resource: PlannedResource, api: Item, policy: object) -> None:
    plan.state(resource, _policy_fact(api, policy))
    api["IsClosed"] = True


def _import_body(plan: Plan, resource: PlannedResource, api: Item) -> None:
    """Read the routes of an OpenAPI body. They are judged at once, so a policy in another resource closes none."""
    document = openapi.load(resource["body"])
    if policy := document.get("x-amazon-apigateway-policy"):
        _set_policy(plan, resource, api, policy)
    plan.state(resource, *route_facts(api, openapi.routes(document), cognito.planned_user_pools(plan)))


def _rest_api(plan: Plan, resource: PlannedResource) -> None:
    arn = execution_arn(resource.region, resource.account, resource.id)
    api = _new_api(arn, resource["name"], (resource["endpointConfiguration"] or {}).get("types"))
    plan.remember(api, f"the REST API {resource.id}")
    plan.state(resource, ResourcePolicy(API.name, arn, api["Name"], None))
    if resource["policy"]:
        _set_policy(plan, resource, api, resource["policy"])
    if resource["body"]:
        _import_body(plan, resource, api)


def _rest_api_put(plan: Plan, resource: PlannedResource) -> None:
    _import_body(plan, resource, _api_of(plan, resource["restApiId"]))


def _rest_api_policy(plan: Plan, resource: PlannedResource) -> None:
    api_id = resource["restApiId"]
    elsewhere = _new_api(execution_arn(resource.region, resource.account, api_id), api_id, None)
    api = plan.find(f"the REST API {api_id}") or plan.remember(elsewhere, f"the REST API {api_id}")
    _set_policy(plan, resource, api, resource["policy"])


def _authorizer(plan: Plan, resource: PlannedResource) -> None:
    plan.remember({"Issuers": resource["providerArns"] or []}, f"the authorizer {resource.id}")


def _path_part(plan: Plan, resource: PlannedResource) -> None:
    plan.remember({"Parent": resource["parentId"], "Part": resource["pathPart"]}, f"the API resource {resource.id}")


def _path(plan: Plan, resource_id: str) -> str:
    parts: dict[str, str] = {}
    while resource_id not in parts and (found := plan.find(f"the API resource {resource_id}")):
        parts[resource_id], resource_id = found["Part"], found["Parent"]
    return "/" + "/".join(reversed(parts.values()))


def _integration_key(resource: PlannedResource) -> str:
    return f"the integration of {resource['httpMethod']} on {resource['resourceId']}"


def _integration(plan: Plan, resource: PlannedResource) -> None:
    known = plan.find(_integration_key(resource)) or {"IsMock": True}
    plan.remember({"IsMock": known["IsMock"] and resource["type"] == "MOCK"}, _integration_key(resource))


def _method(plan: Plan, resource: PlannedResource) -> None:
    has_authoriser = (resource["authorization"] or "NONE") != "NONE"
    authoriser = has_authoriser and plan.find(f"the authorizer {resource['authorizerId']}")
    route = ApiRoute(
        f"{resource['httpMethod']} {_path(plan, resource['resourceId'])}",
        has_authoriser,
        authoriser["Issuers"] if authoriser else (),
        has_backend=not (plan.find(_integration_key(resource)) or {}).get("IsMock"),
    )
    if route.is_open or route.issuers:
        plan.state(
            resource, *route_facts(_api_of(plan, resource["restApi"]), [route], cognito.planned_user_pools(plan))
        )


def _list_apis(caller: Calls) -> Listed:
    pools = cognito.listed_user_pools(caller)
    for listed in caller.listed("apigateway get_rest_apis", "items"):
        arn = execution_arn(caller.region, account_of(caller), listed["id"])
        api = _new_api(arn, listed["name"], listed.get("endpointConfiguration", {}).get("types"))
        yield ResourcePolicy(API.name, arn, api["Name"], None)
        if policy := listed.get("policy"):
            is_escaped = policy.startswith("{\\")  # AWS gives it as the inside of a JSON string.
            yield _policy_fact(api, json.loads(f'"{policy}"') if is_escaped else policy)
        else:
            yield from route_facts(api, _list_routes(caller, listed["id"]), pools)


def _list_routes(caller: Calls, api_id: str) -> Iterator[ApiRoute]:
    authorisers = caller.listed("apigateway get_authorizers", "items", restApiId=api_id)
    issuers = {authoriser["id"]: authoriser.get("providerARNs", ()) for authoriser in authorisers}
    for resource in caller.listed("apigateway get_resources", "items", restApiId=api_id, embed=["methods"]):
        for name, method in resource.get("resourceMethods", {}).items():
            yield ApiRoute(
                f"{name} {resource['path']}",
                method.get("authorizationType", "NONE") != "NONE",
                issuers.get(method.get("authorizerId"), ()),
                has_backend=method.get("methodIntegration", {}).get("type") != "MOCK",
            )


def _api_outputs(made: Item) -> Item:
    arn = execution_arn(made["region"], made["account"], made["id"])
    return {"executionArn": arn, "rootResourceId": f"root{made['digest']}"}


def stage_outputs(made: Item, api_id: str, name: str) -> Item:
    return {
        "executionArn": f"{execution_arn(made['region'], made['account'], api_id)}/{name}",
        "invokeUrl": f"https://{api_id}.execute-api.{made['region']}.amazonaws.com/{name}",
    }


SHAPES_MESSAGES = Harmless("It only shapes or checks the requests and responses of routes, which are judged.")
PUBLISHES_ROUTES = "It publishes an API's routes, which are judged whether or not they are published."
_DOCUMENTS = Harmless("It only documents an API.")
_METERS = Harmless("It only meters and throttles the callers whom a method lets in.")

SERVICE = Service(
    "API Gateway",
    {
        "apigateway.RestApi": Modelled(
            _rest_api,
            arn="apigateway:{region}::/restapis/{id}",
            outputs=_api_outputs,
            despite=("endpointConfiguration.vpcEndpointIds",),  # These only get a name for the API in DNS.
        ),
        "apigateway.RestApiPolicy": Modelled(_rest_api_policy),
        "apigateway.RestApiPut": Modelled(_rest_api_put),
        "apigateway.Authorizer": Modelled(_authorizer),
        "apigateway.Resource": Modelled(_path_part),
        "apigateway.Integration": Modelled(_integration),
        "apigateway.Method": Modelled(_method),
        "apigateway.Account": Harmless("It only names the role with which API Gateway writes the account's logs."),
        "apigateway.ApiKey": _METERS,
        "apigateway.BasePathMapping": Harmless(PUBLISHES_ROUTES),
        "apigateway.ClientCertificate": Harmless("With it, API Gateway proves to a backend who is calling."),
        "apigateway.Deployment": Harmless(PUBLISHES_ROUTES),
        "apigateway.DocumentationPart": _DOCUMENTS,
        "apigateway.DocumentationVersion": _DOCUMENTS,
        "apigateway.DomainName": Harmless(
            PUBLISHES_ROUTES, unless=("policy",), despite=("mutualTlsAuthentication", "securityPolicy")
        ),
        "apigateway.DomainNameAccessAssociation": Harmless("The private domain's policy and the API's still decide."),
        "apigateway.IntegrationResponse": SHAPES_MESSAGES,
        "apigateway.MethodResponse": SHAPES_MESSAGES,
        "apigateway.MethodSettings": _METERS,
        "apigateway.Model": SHAPES_MESSAGES,
        "apigateway.RequestValidator": SHAPES_MESSAGES,
        "apigateway.Response": SHAPES_MESSAGES,
        "apigateway.Stage": Harmless(
            f"{PUBLISHES_ROUTES} Its logs stay in its account.",
            arn="apigateway:{region}::/restapis/{restApi}/stages/{stageName}",
            outputs=lambda made: stage_outputs(made, made["restApi"], made["stageName"]),
            despite=("accessLogSettings.destinationArn",),
        ),
        "apigateway.UsagePlan": _METERS,
        "apigateway.UsagePlanKey": _METERS,
        "apigateway.VpcLink": Harmless("Only the account's own methods, which are judged, can send through it."),
    },
    after=("Cognito",),
    kinds=(API,),
    clients=("apigateway",),
    regional=(_list_apis,),
    permissions=("apigateway:GET",),
)
