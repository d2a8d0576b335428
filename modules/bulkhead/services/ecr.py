"""Amazon ECR: repositories, and the policy of the registry that they are in."""

from collections.abc import Iterator

from bulkhead.services.base.import_ids import repeatable
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Policy, Resource, ResourceKind, resource_from
from bulkhead.services.base.responses import Item, Responses
from bulkhead.services.base.types import Harmless, Modelled, Service

REPOSITORY = ResourceKind("repository", "ecr", ("repository",))


def _repository(plan: Plan, resource: PlannedResource) -> None:
    repository = {
        "repositoryArn": resource["arn"],
        "repositoryName": resource["name"],
        "Policy": None,
        "Tags": resource.tags,
    }
    plan.add(resource, "repositories", repository, resource.here("repository", resource["name"]))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource.here("repository", resource["repository"]))["Policy"] = resource["policy"]


def _list_repositories(caller: Calls) -> Listed:
    repositories = caller.listed("ecr describe_repositories", "repositories")
    registry = caller.one("ecr get_registry_policy", absent="RegistryPolicyNotFoundException") if repositories else {}
    for repository in repositories:
        policy = caller.one(
            "ecr get_repository_policy",
            absent="RepositoryPolicyNotFoundException",
            repositoryName=repository["repositoryName"],
        )
        tags = caller.listed("ecr list_tags_for_resource", "tags", resourceArn=repository["repositoryArn"])
        repository |= {"Policy": policy.get("policyText"), "RegistryPolicy": registry.get("policyText"), "Tags": tags}
    yield "repositories", repositories


def _parse(responses: Responses) -> Iterator[Resource]:
    for item in responses.items_of("repositories"):
        registry = [Policy("the registry's policy", item["RegistryPolicy"])] if item.get("RegistryPolicy") else []
        yield resource_from(responses, REPOSITORY, item["repositoryArn"], item["repositoryName"], item, registry)


def _find_repository(caller: Calls, inputs: Item) -> Iterator[str]:
    """Find a repository by name, as a tenant's stack may not list the platform's."""
    if caller.one("ecr describe_repositories", absent="RepositoryNotFoundException", repositoryNames=[inputs["name"]]):
        yield inputs["name"]


SERVICE = Service(
    "ECR",
    {
        "ecr.Repository": Modelled(
            _repository,
            holds_data=True,
            arn="ecr:{region}:{account}:repository/{name}",
            import_id=_find_repository,
            is_encrypted=lambda resource: any(
                setting.get("encryptionType") == "KMS" for setting in resource["encryptionConfigurations"] or ()
            ),
        ),
        "ecr.RepositoryPolicy": Modelled(_policy, import_id=repeatable),
        "ecr.LifecyclePolicy": Harmless("It only expires images."),
    },
    kinds=(REPOSITORY,),
    clients=("ecr",),
    regional=(_list_repositories,),
    keys=("repositories",),
    parse=_parse,
)
