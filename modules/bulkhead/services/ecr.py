"""Amazon ECR: repositories, and the policy and the templates of the registry that they are in."""

import json
from collections.abc import Iterator
from contextlib import suppress

from bulkhead.services.base.facts import ResourcePolicy
from bulkhead.services.base.import_ids import repeatable
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import arn_beside, own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Policy, Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

REPOSITORY = ResourceKind("repository", "ecr", ("repository",))
REGISTRY = ResourceKind("registry in", "ecr", parts={"/": ("repository",)})
"""A registry's policy also governs the repositories that do not exist yet, which replication may create."""
TEMPLATE = ResourceKind("repositories under", "ecr", parts={"": ("repository",)})


def _repository(plan: Plan, resource: PlannedResource) -> None:
    repository = {
        "repositoryArn": resource["arn"],
        "repositoryName": resource["name"],
        "Policy": None,
        "Tags": resource.tags,
    }
    plan.add(resource, "repositories", repository)


def _policy(plan: Plan, resource: PlannedResource) -> None:
    name = required(resource, "repository")
    arn = arn_beside(resource, "ecr", f"repository/{name}")
    plan.state(resource, own_policy(REPOSITORY, arn, required(resource, "policy"), name))


def _registry_fact(region: str, account: str, policy: object) -> ResourcePolicy:
    return own_policy(REGISTRY, f"arn:aws:ecr:{region}:{account}:repository", policy, region)


def _registry_policy(plan: Plan, resource: PlannedResource) -> None:
    policy = required(resource, "policy")
    plan.state(resource, _registry_fact(resource.region, resource.account, policy))
    for repository in plan.items[resource.account, resource.region, "repositories"]:
        repository["RegistryPolicy"] = policy


def _template(plan: Plan, resource: PlannedResource) -> None:
    """Read the policy that ECR gives each repository that it creates under a prefix."""
    if policy := resource["repositoryPolicy"]:
        prefix = "" if resource["prefix"] == "ROOT" else f"{resource['prefix']}/"
        arn = arn_beside(resource, "ecr", f"repository/{prefix}")
        plan.state(resource, own_policy(TEMPLATE, arn, policy, prefix or "/"))


def _list_repositories(caller: Calls) -> Listed:
    repositories = caller.listed("ecr describe_repositories", "repositories")
    registry = caller.one("ecr get_registry_policy", absent="RegistryPolicyNotFoundException")
    for repository in repositories:
        policy = caller.one(
            "ecr get_repository_policy",
            absent="RepositoryPolicyNotFoundException",
            repositoryName=repository["repositoryName"],
        )
        tags = caller.listed("ecr list_tags_for_resource", "tags", resourceArn=repository["repositoryArn"])
        repository |= {"Policy": policy.get("policyText"), "RegistryPolicy": registry.get("policyText"), "Tags": tags}
    yield "repositories", repositories
    if registry.get("policyText"):
        yield _registry_fact(caller.region, registry["registryId"], registry["policyText"])


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("repositories"):
        registry = [Policy("the registry's policy", item["RegistryPolicy"])] if item.get("RegistryPolicy") else []
        yield resource_from(responses, REPOSITORY, item["repositoryArn"], item["repositoryName"], item, registry)


def _find_repository(caller: Calls, inputs: Item) -> Iterator[str]:
    """Find a repository by name, as a tenant's stack may not list the platform's."""
    if caller.one("ecr describe_repositories", absent="RepositoryNotFoundException", repositoryNames=[inputs["name"]]):
        yield inputs["name"]


def _expiry(inputs: Item) -> dict[str, float]:
    """Return the count or the age from which a lifecycle policy expires each selection of images."""
    with suppress(KeyError, TypeError, ValueError):
        rules = [rule for rule in json.loads(inputs["policy"])["rules"] if rule["action"]["type"] == "expire"]
        return {_selected(rule["selection"]): float(rule["selection"]["countNumber"]) for rule in rules}
    return {"images": 0}  # A policy that is not known may expire any.


def _selected(selection: Item) -> str:
    tags = [*selection.get("tagPrefixList", ()), *selection.get("tagPatternList", ())]
    return " ".join([selection["tagStatus"], "images", *tags, "by", selection["countType"]])


SERVICE = Service(
    "ECR",
    {
        "ecr.Repository": Modelled(
            _repository,
            holds_data=True,
            id="{name}",
            arn="ecr:{region}:{account}:repository/{name}",
            outputs=lambda made: {
                "registryId": made["account"],
                "repositoryUrl": f"{made['account']}.dkr.ecr.{made['region']}.amazonaws.com/{made['name']}",
            },
            import_id=_find_repository,
            is_encrypted=lambda resource: any(
                setting.get("encryptionType") == "KMS" for setting in resource["encryptionConfigurations"] or ()
            ),
        ),
        "ecr.RepositoryPolicy": Modelled(_policy, import_id=repeatable),
        "ecr.RegistryPolicy": Modelled(_registry_policy),
        "ecr.RepositoryCreationTemplate": Modelled(_template, despite=("lifecyclePolicy",)),
        "ecr.LifecyclePolicy": Harmless(
            "It only expires images.", despite=("policy",), expiry=_expiry, expires_in="repository"
        ),
        "ecr.AccountSetting": Harmless("It picks a scanner, or the scope of the registry's policy, which is judged."),
        "ecr.PullThroughCacheRule": Harmless("It only copies images in, from a registry that allows it."),
        "ecr.PullTimeUpdateExclusion": Harmless(
            "It only keeps a principal's pulls out of the images' pull times.", despite=("principalArn",)
        ),
        "ecr.RegistryScanningConfiguration": Harmless("It only scans images."),
    },
    kinds=(REPOSITORY, REGISTRY, TEMPLATE),
    clients=("ecr",),
    regional=(_list_repositories,),
    keys=("repositories",),
    parse=_parse,
)
