"""Amazon ECR Public, from whose repositories anyone can pull."""

from bulkhead.services.base.facts import Entrance
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.types import Modelled, Service

PUBLIC_REPOSITORY = ResourceKind("public repository", "ecr-public", ("repository",))

_HOME = "us-east-1"  # The service is managed from this region.


def _entrance(arn: str, name: str) -> Entrance:
    return Entrance(f"{PUBLIC_REPOSITORY} {name}", arn, "anyone can pull from a public repository")


def _repository(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, _entrance(resource["arn"], resource["repositoryName"]))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    name = required(resource, "repositoryName")
    arn = f"arn:aws:ecr-public::{resource.account}:repository/{name}"
    plan.state(resource, own_policy(PUBLIC_REPOSITORY, arn, required(resource, "policy"), name))


def _list_repositories(caller: Calls) -> Listed:
    if caller.region != _HOME:
        return
    for repository in caller.listed("ecr-public describe_repositories", "repositories"):
        arn, name = repository["repositoryArn"], repository["repositoryName"]
        yield _entrance(arn, name)
        absent = "RepositoryPolicyNotFoundException"
        if policy := caller.one("ecr-public get_repository_policy", absent=absent, repositoryName=name):
            yield own_policy(PUBLIC_REPOSITORY, arn, policy["policyText"], name)


SERVICE = Service(
    "ECR Public",
    {
        "ecrpublic.Repository": Modelled(
            _repository, holds_data=True, id="{repositoryName}", arn="ecr-public::{account}:repository/{repositoryName}"
        ),
        "ecrpublic.RepositoryPolicy": Modelled(_policy),
    },
    kinds=(PUBLIC_REPOSITORY,),
    clients=("ecr-public",),
    regional=(_list_repositories,),
    permissions=("ecr-public:DescribeRepositories", "ecr-public:GetRepositoryPolicy"),
)
