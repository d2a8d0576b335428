"""AWS Lambda: functions and layers, who may use them, the subnets that they run in, and where their events go."""

import re
from collections.abc import Iterable, Iterator

from bulkhead.services.base.facts import Entrance, Fact, ResourcePolicy, Transfer, Workload
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind, allow
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

FUNCTION = ResourceKind("function", "lambda", ("function",))
LAYER = ResourceKind("layer", "lambda", actions=("lambda:GetLayerVersion",))

_NOT_FOUND = "ResourceNotFoundException"
# Each of these inputs of a permission becomes a condition, with this operator on this key.
_CONDITIONS = {
    "sourceArn": ("ArnLike", "AWS:SourceArn"),
    "sourceAccount": ("StringEquals", "AWS:SourceAccount"),
    "principalOrgId": ("StringEquals", "aws:PrincipalOrgID"),
    "organizationId": ("StringEquals", "aws:PrincipalOrgID"),
    "eventSourceToken": ("StringEquals", "lambda:EventSourceToken"),
    "functionUrlAuthType": ("StringEquals", "lambda:FunctionUrlAuthType"),
    "invokedViaFunctionUrl": ("Bool", "lambda:InvokedViaFunctionUrl"),
}


def _name(arn: str) -> str:
    """Return the name in the ARN of a function or a layer, with its alias or version if it has one."""
    return arn.split(":", 6)[6]


def _policy_fact(kind: ResourceKind, arn: str, document: object) -> ResourcePolicy:
    return ResourcePolicy(kind.name, arn, _name(arn), document)


def _function_facts(arn: str, subnet_ids: list[str], group_ids: list[str], dead_letters: str | None) -> Iterator[Fact]:
    if subnet_ids:  # A function's interface never gets a public address, even in a public subnet.
        yield Workload(arn, _name(arn), subnet_ids, group_ids, interface_description=f"AWS Lambda VPC ENI-{_name(arn)}")
    yield from _transfers(arn, "dead letters", [dead_letters])


def _transfers(arn: str, how: str, destinations: Iterable[str | None]) -> Iterator[Transfer]:
    """Yield a copy to each destination, apart from a topic of the Kafka cluster that the events came from."""
    for destination in destinations:
        if destination and not destination.startswith("kafka://"):
            yield Transfer(f"function {_name(arn)}", how, destination)


def _open_url(arn: str) -> Entrance:
    return Entrance(f"URL of function {_name(arn)}", arn, "its authorization type is NONE")


def _function_arn(resource: PlannedResource, name_input: str) -> str:
    """Return the ARN of the function that an input gives by its name, its ARN or the end of its ARN."""
    parts = re.fullmatch(r"(?:(?:arn:[\w-]+:lambda:([\w-]+):)?(\d{12}):function:)?([^\s]+)", resource[name_input])
    if not parts:
        raise CannotReadError(f"its {name_input} is not the name or the ARN of a function")
    arn = f"arn:aws:lambda:{parts[1] or resource.region}:{parts[2] or resource.account}:function:{parts[3]}"
    qualified = f"{arn}:{resource['qualifier']}" if resource["qualifier"] and ":" not in parts[3] else arn
    return qualified.removesuffix(":$LATEST")


def _function(plan: Plan, resource: PlannedResource) -> None:
    network, dead_letters = resource["vpcConfig"] or {}, (resource["deadLetterConfig"] or {}).get("targetArn")
    facts = _function_facts(
        resource["arn"], network.get("subnetIds") or [], network.get("securityGroupIds") or [], dead_letters
    )
    plan.state(resource, _policy_fact(FUNCTION, resource["arn"], None), *facts)


def _permission_document(resource: PlannedResource, arn: str) -> Item:
    """Return the statement that Lambda adds to a policy for one permission."""
    conditions: Item = {}
    for name, (operator, key) in _CONDITIONS.items():
        if value := resource[name]:
            conditions.setdefault(operator, {})[key] = "true" if value is True else value
    principal = str(resource["principal"])
    grantee = {"Service" if re.fullmatch(r"[\w.-]+\.[a-z]+", principal) else "AWS": principal}
    return {"Statement": [allow(grantee, [resource["action"]], conditions) | {"Resource": arn}]}


def _permission(plan: Plan, resource: PlannedResource) -> None:
    arn = _function_arn(resource, "function")
    plan.state(resource, _policy_fact(FUNCTION, arn, _permission_document(resource, arn)))


def _url(plan: Plan, resource: PlannedResource) -> None:
    """State that a URL is open. The provider itself adds the permission for everyone that such a URL needs."""
    if resource["authorizationType"] != "AWS_IAM":
        plan.state(resource, _open_url(_function_arn(resource, "functionName")))


def _destinations(plan: Plan, resource: PlannedResource) -> None:
    given = [block for block in (resource["destinationConfig"] or {}).values() if block]
    if targets := [block.get("destination") or block["destinationArn"] for block in given]:
        plan.state(resource, *_transfers(_function_arn(resource, "functionName"), "events", targets))


def _layer(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _policy_fact(LAYER, resource["arn"], None))


def _layer_permission(plan: Plan, resource: PlannedResource) -> None:
    layer = resource["layerName"]
    if not layer.startswith("arn:"):
        layer = f"arn:aws:lambda:{resource.region}:{resource.account}:layer:{layer}"
    arn = ":".join([*layer.split(":")[:7], str(int(resource["versionNumber"]))])
    plan.state(resource, _policy_fact(LAYER, arn, _permission_document(resource, arn)))


def _list_functions(caller: Calls) -> Listed:
    """List each function. Each of its versions and aliases has a policy, a URL and destinations of its own."""
    functions = caller.listed("lambda list_functions", "Functions", FunctionVersion="ALL")
    for function in functions:
        arn = function["FunctionArn"].removesuffix(":$LATEST")
        if ":" in _name(arn):
            yield from _list_settings(caller, arn)
            continue
        network, dead_letters = function.get("VpcConfig", {}), function.get("DeadLetterConfig", {}).get("TargetArn")
        yield _policy_fact(FUNCTION, arn, None)
        yield from _function_facts(arn, network.get("SubnetIds", []), network.get("SecurityGroupIds", []), dead_letters)
        aliases = caller.listed("lambda list_aliases", "Aliases", FunctionName=_name(arn))
        for target in (arn, *(alias["AliasArn"] for alias in aliases)):
            yield from _list_settings(caller, target)
            url = caller.one("lambda get_function_url_config", absent=_NOT_FOUND, **_by_name(target))
            if url.get("AuthType") == "NONE":
                yield _open_url(target)
    for mapping in caller.listed("lambda list_event_source_mappings", "EventSourceMappings") if functions else ():
        yield from _listed_destinations(mapping["FunctionArn"], mapping)


def _by_name(arn: str) -> Item:
    return dict(zip(("FunctionName", "Qualifier"), _name(arn).split(":"), strict=False))


def _list_settings(caller: Calls, arn: str) -> Listed:
    if policy := caller.one("lambda get_policy", absent=_NOT_FOUND, **_by_name(arn)):
        yield _policy_fact(FUNCTION, arn, policy["Policy"])
    settings = caller.one("lambda get_function_event_invoke_config", absent=_NOT_FOUND, **_by_name(arn))
    yield from _listed_destinations(arn, settings)


def _listed_destinations(arn: str, item: Item) -> Iterator[Transfer]:
    return _transfers(arn, "events", (block.get("Destination") for block in item.get("DestinationConfig", {}).values()))


def _list_layers(caller: Calls) -> Listed:
    for layer in caller.listed("lambda list_layers", "Layers"):
        for version in caller.listed("lambda list_layer_versions", "LayerVersions", LayerName=layer["LayerName"]):
            which = {"LayerName": layer["LayerName"], "VersionNumber": version["Version"]}
            policy = caller.one("lambda get_layer_version_policy", absent=_NOT_FOUND, **which)
            yield _policy_fact(LAYER, version["LayerVersionArn"], policy.get("Policy"))


def _invoke_arn(region: str, arn: str) -> str:
    return f"arn:aws:apigateway:{region}:lambda:path/2015-03-31/functions/{arn}/invocations"


def _function_outputs(made: Item) -> Item:
    qualified = f"{made['arn']}:1"
    return {
        "version": "1",
        "qualifiedArn": qualified,
        "invokeArn": _invoke_arn(made["region"], made["arn"]),
        "qualifiedInvokeArn": _invoke_arn(made["region"], qualified),
    }


def _alias_outputs(made: Item) -> Item:
    function = str(made["functionName"]).rpartition(":function:")[2]
    arn = f"arn:aws:lambda:{made['region']}:{made['account']}:function:{function}:{made['name']}"
    return {"arn": arn, "invokeArn": _invoke_arn(made["region"], arn)}


_TUNES = Harmless("It only changes how a function runs.")

SERVICE = Service(
    "Lambda",
    {
        "lambda.Function": Modelled(
            _function,
            id="{name}",
            arn="lambda:{region}:{account}:function:{name}",
            outputs=_function_outputs,
            # The first two apply only while the function is being deleted.
            despite=("replaceSecurityGroupsOnDestroy", "replacementSecurityGroupIds", "vpcConfig.vpcId"),
        ),
        "lambda.Permission": Modelled(_permission),
        "lambda.FunctionUrl": Modelled(
            _url,
            outputs=lambda made: {
                "urlId": made["digest"],
                "functionUrl": f"https://{made['digest']}.lambda-url.{made['region']}.on.aws/",
            },
        ),
        "lambda.FunctionEventInvokeConfig": Modelled(_destinations),
        # A mapping reads its source with the function's role, so the source's own policy decides whether it may.
        "lambda.EventSourceMapping": Modelled(_destinations),
        "lambda.LayerVersion": Modelled(
            _layer,
            id="{arn}",
            arn="lambda:{region}:{account}:layer:{layerName}:1",
            outputs=lambda made: {"version": "1", "layerArn": made["arn"].removesuffix(":1")},
        ),
        "lambda.LayerVersionPermission": Modelled(_layer_permission),
        "lambda.Alias": Harmless(
            "It names a version, and has only the permissions given to it.", outputs=_alias_outputs
        ),
        "lambda.CapacityProvider": Unmodelled("run instances in subnets"),
        "lambda.CodeSigningConfig": Harmless(
            "Its policies only limit which code may be deployed.",
            arn="lambda:{region}:{account}:code-signing-config:csc-{digest}",
            despite=("policies",),
        ),
        "lambda.FunctionRecursionConfig": _TUNES,
        "lambda.Invocation": Harmless("It runs a function once, which can do only what its role allows."),
        "lambda.ProvisionedConcurrencyConfig": _TUNES,
        "lambda.RuntimeManagementConfig": _TUNES,
    },
    kinds=(FUNCTION, LAYER),
    clients=("lambda",),
    regional=(_list_functions, _list_layers),
    permissions=(
        "lambda:GetFunctionEventInvokeConfig",
        "lambda:GetFunctionUrlConfig",
        "lambda:GetLayerVersionPolicy",
        "lambda:GetPolicy",
        "lambda:ListAliases",
        "lambda:ListEventSourceMappings",
        "lambda:ListFunctions",
        "lambda:ListLayers",
        "lambda:ListLayerVersions",
    ),
)
