"""Amazon OpenSearch Serverless: collections, and the policies that say from where and by whom they are used."""

import json
from collections.abc import Iterator

from bulkhead.services.base.facts import Entrance, ResourcePolicy, Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed, account_of
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.shares import shared_with
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.base.workloads import state_workloads

COLLECTIONS = ResourceKind("search collections", "aoss", actions=("aoss:APIAccessAll",), is_shared=True)


def _policy_arn(region: str, account: str, kind: str, name: str) -> str:
    """Return an ARN that stands for the collections that a policy names. AWS gives a policy none."""
    return f"arn:aws:aoss:{region}:{account}:{kind}-policy/{name}"


def _parsed(policy: object) -> object:
    return json.loads(policy) if isinstance(policy, str) else policy


def _entrances(region: str, account: str, name: str, policy: object) -> Iterator[Entrance]:
    arn = _policy_arn(region, account, "network", name)
    for block in values_at(_parsed(policy), ""):
        if block.get("AllowFromPublic"):
            for pattern in dict.fromkeys(values_at(block, "Rules.Resource")):
                yield Entrance(f"search {pattern}", arn, f"the network policy {name} allows the public")


def _users(region: str, account: str, name: str, policy: object) -> ResourcePolicy:
    # The other principals are users and groups of the account's own identity provider.
    principals = [principal for principal in values_at(_parsed(policy), "Principal") if principal.startswith("arn:")]
    return shared_with(COLLECTIONS, _policy_arn(region, account, "data", name), f"of the policy {name}", principals)


def _security_policy(plan: Plan, resource: PlannedResource) -> None:
    if resource["type"] == "network":
        plan.state(resource, *_entrances(resource.region, resource.account, resource["name"], resource["policy"]))


def _access_policy(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _users(resource.region, resource.account, resource["name"], resource["policy"]))


def _endpoint(plan: Plan, resource: PlannedResource) -> None:
    name, groups = f"search endpoint {resource['name']}", resource["securityGroupIds"]
    state_workloads(plan, resource, Workload(resource.id, name, resource["subnetIds"], groups))


def _list_policies(caller: Calls) -> Listed:
    network = caller.listed("opensearchserverless list_security_policies", "securityPolicySummaries", type="network")
    data = caller.listed("opensearchserverless list_access_policies", "accessPolicySummaries", type="data")
    account = account_of(caller) if network or data else ""
    for name in values_at(network, "name"):
        found = caller.one("opensearchserverless get_security_policy", type="network", name=name)
        yield from _entrances(caller.region, account, name, found["securityPolicyDetail"]["policy"])
    for name in values_at(data, "name"):
        found = caller.one("opensearchserverless get_access_policy", type="data", name=name)
        yield _users(caller.region, account, name, found["accessPolicyDetail"]["policy"])


SERVICE = Service(
    "OpenSearch Serverless",
    {
        "opensearch.ServerlessSecurityPolicy": Modelled(_security_policy, id="{name}"),
        "opensearch.ServerlessAccessPolicy": Modelled(_access_policy, id="{name}"),
        "opensearch.ServerlessVpcEndpoint": Modelled(_endpoint, id="vpce-{digest}", despite=("vpcId",)),
        "opensearch.ServerlessCollection": Harmless(
            "Nobody can use it but by a network policy and a data access policy, which are judged.",
            holds_data=True,
            arn="aoss:{region}:{account}:collection/{id}",
            despite=("standbyReplicas",),
        ),
        "opensearch.ServerlessCollectionGroup": Harmless(
            "It only lets an account's collections share capacity.", despite=("standbyReplicas",)
        ),
        "opensearch.ServerlessLifecyclePolicy": Harmless("Its policy only expires documents.", despite=("policy",)),
        "opensearch.ServerlessSecurityConfig": Harmless("It signs in only its owner's people, with SAML."),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    kinds=(COLLECTIONS,),
    clients=("opensearchserverless",),
    regional=(_list_policies,),
    permissions=(
        "aoss:GetAccessPolicy",
        "aoss:GetSecurityPolicy",
        "aoss:ListAccessPolicies",
        "aoss:ListSecurityPolicies",
    ),
)
