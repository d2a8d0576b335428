"""AWS AppSync: GraphQL and event APIs that anyone can call."""

from collections.abc import Iterable, Iterator

from bulkhead.services import cognito
from bulkhead.services.base.facts import Entrance, Fact
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

# A plan's GraphQL APIs and event APIs, and AWS's own, spell the blocks that name an issuer in these ways.
_ISSUERS = {
    "userPoolConfig": "userPoolId",
    "cognitoConfig": "userPoolId",
    "openidConnectConfig": "issuer",
    "openIDConnectConfig": "issuer",
}


def _facts(name: str, arn: str, providers: Iterable[Item], pools: cognito.UserPools) -> Iterator[Fact]:
    """Yield who can call an API through each of its ways to authorise."""
    for provider in providers:
        if "API_KEY" in (provider.get("authenticationType"), provider.get("authType")):
            yield Entrance(f"AppSync API {name} with a key", arn, "it asks only for an API key, which every client has")
        issuers = [provider[block][field] for block, field in _ISSUERS.items() if provider.get(block)]
        yield from cognito.admitted_by_tokens(issuers, pools, f"AppSync API {name}", arn)


def _graphql_facts(api: Item, pools: cognito.UserPools) -> Iterator[Fact]:
    """Read an API as a plan or as AWS has it. A private one answers only its own account's VPC endpoints."""
    if api.get("visibility") != "PRIVATE":
        yield from _facts(api["name"], api["arn"], [api, *(api.get("additionalAuthenticationProviders") or ())], pools)


def _graphql_api(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_graphql_facts(resource.values, cognito.planned_user_pools(plan)))


def _event_api(plan: Plan, resource: PlannedResource) -> None:
    providers, pools = resource["eventConfig"]["authProviders"], cognito.planned_user_pools(plan)
    plan.state(resource, *_facts(resource["name"], resource["apiArn"], providers, pools))


def _list_apis(caller: Calls) -> Listed:
    pools = cognito.listed_user_pools(caller)
    for api in caller.listed("appsync list_graphql_apis", "graphqlApis"):
        yield from _graphql_facts(api, pools)
    for api in caller.listed("appsync list_apis", "apis"):
        yield from _facts(api["name"], api["apiArn"], api.get("eventConfig", {}).get("authProviders", ()), pools)


_API_ARN = "appsync:{region}:{account}:apis/{id}"
_PART = Harmless("It is a part of an API, whose own ways to authorise are judged.")

SERVICE = Service(
    "AppSync",
    {
        "appsync.GraphQLApi": Modelled(_graphql_api, arn=_API_ARN),
        "appsync.Api": Modelled(
            _event_api, arn=_API_ARN, outputs=lambda made: {"apiArn": made["arn"], "apiId": made["id"]}
        ),
        "appsync.ApiCache": _PART,
        "appsync.ApiKey": _PART,
        "appsync.ChannelNamespace": _PART,
        "appsync.DataSource": _PART,
        "appsync.DomainName": _PART,
        "appsync.DomainNameApiAssociation": _PART,
        "appsync.Function": _PART,
        "appsync.Resolver": _PART,
        "appsync.SourceApiAssociation": Harmless("It merges two APIs of one account, each of which is judged."),
        "appsync.Type": _PART,
    },
    after=("Cognito",),
    clients=("appsync",),
    regional=(_list_apis,),
    permissions=("appsync:ListApis", "appsync:ListGraphqlApis"),
)
