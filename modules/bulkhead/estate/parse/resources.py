"""Gather the resources that can let another account in, from the services' own items and from their facts."""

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
    """Return every resource that has a policy, an ACL, grants or shares, by its ARN."""
    parsers = (service.parse for service in table.SERVICES if service.parse)
    found = {resource.arn: resource for parse in parsers for resource in parse(responses)}
    for fact in stated(responses):
        if isinstance(fact, ResourcePolicy):
            region, account = fact.arn.split(":")[3:5]
            known = found.get(fact.arn) or Resource(
                table.KINDS[fact.kind], fact.arn, str(fact.name), account or responses.current.account, region, []
            )
            added = [Policy(f"the {fact.title} of {fact.arn}", fact.document)] if fact.document else []
            found[fact.arn] = replace(known, policies=[*known.policies, *added])
    return found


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
