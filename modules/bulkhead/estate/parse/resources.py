"""Gather the resources that can let another account in, from the services' own items and from their facts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bulkhead.estate.access import PublicCluster
from bulkhead.services import table
from bulkhead.services.base import facts
from bulkhead.services.base.facts import Fact, ResourcePolicy
from bulkhead.services.base.resources import Policy, Resource
from bulkhead.services.base.responses import FACTS_KEY, Responses


def stated(responses: Responses) -> Iterator[Fact]:
    """Yield every fact, and keep `responses.current` pointing at its account and region."""
    for item in responses.items_of(FACTS_KEY):
        yield from map(facts.from_item, item["Facts"])


def read(responses: Responses) -> dict[str, Resource]:
    """Return every resource that has a policy, an ACL, grants or shares, by its ARN.

    Where a plan sets a resource's one policy more than once, any of them may win, and a Deny in one does nothing for
    the others. The resource is then listed once more for each earlier policy, under `ARN#2` and so on.
    """
    parsers = (service.parse for service in table.SERVICES if service.parse)
    found = {resource.arn: resource for parse in parsers for resource in parse(responses)}
    added: dict[str, list[Policy]] = defaultdict(list)
    replacing: dict[str, list[Policy]] = defaultdict(list)
    for fact in stated(responses):
        if isinstance(fact, ResourcePolicy):
            if fact.arn not in found:
                region, account = fact.arn.split(":")[3:5]
                kind, account = table.KINDS[fact.kind], account or responses.current.account
                found[fact.arn] = Resource(kind, fact.arn, str(fact.name), account, region, [])
            if fact.document:
                policy = Policy(f"the {fact.title} of {fact.arn}", fact.document)
                (replacing if fact.replaces else added)[fact.arn].append(policy)
    for arn in added | replacing:
        for number, outcome in enumerate(_outcomes(found[arn], added[arn], replacing[arn]), 1):
            found[arn if number == 1 else f"{arn}#{number}"] = outcome
    return found


def _outcomes(resource: Resource, added: list[Policy], replacing: list[Policy]) -> list[Resource]:
    """Return the resource with each of the policies that may end up as its own, the last one first."""
    policies = [*resource.policies, *added]
    if not replacing:
        return [replace(resource, policies=policies)]
    name = replacing[0].name
    rivals = {str(policy.document): policy for policy in (*policies, *replacing) if policy.name == name}
    others = [policy for policy in policies if policy.name != name]
    return [replace(resource, policies=[rival, *others]) for rival in reversed(rivals.values())]


def canonical_ids(responses: Responses) -> dict[str, str]:
    """Return the account behind each canonical user ID that owns a bucket."""
    owners = ((item.get("Owner") or {}).get("ID") for item in responses.items_of("Buckets"))
    return {owner: responses.current.account for owner in owners if owner}


def public_clusters(responses: Responses) -> list[PublicCluster]:
    """Return the clusters whose Kubernetes API has a public endpoint."""
    return [
        PublicCluster(
            item["arn"], str(config["subnetIds"][0]), list(map(str, config.get("publicAccessCidrs") or ["0.0.0.0/0"]))
        )
        for item in responses.items_of("EksClusters")
        if (config := item["resourcesVpcConfig"]).get("endpointPublicAccess")
    ]
