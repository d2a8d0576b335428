"""AWS CodeArtifact: the policies of domains and repositories."""

from bulkhead.services.base.facts import ResourcePolicy, Transfer
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.own_policies import own_policy, required
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service

DOMAIN = ResourceKind("package domain", "codeartifact", ("domain",), actions=("codeartifact:CreateRepository",))
REPOSITORY = ResourceKind("package repository", "codeartifact", ("repository",))
# A policy also governs what is in its domain or repository, whose ARNs begin in other ways.
REPOSITORIES = ResourceKind("repositories of domain", "codeartifact", parts={"/": ("repository",)})
PACKAGES = ResourceKind("packages of", "codeartifact", parts={"/": ("package",)})

_ABSENT = "ResourceNotFoundException"


def _policy_facts(arn: str, document: str) -> list[ResourcePolicy]:
    """Return the facts of the policy of a domain or a repository."""
    place, _, path = arn.rpartition(":")
    kind, _, name = path.partition("/")
    own = own_policy(DOMAIN if kind == "domain" else REPOSITORY, arn, document, name)
    within = [own_policy(REPOSITORIES, f"{place}:repository/{name}", document, name)] if kind == "domain" else []
    return [own, *within, own_policy(PACKAGES, f"{place}:package/{name}", document, name)]


def _storage_fact(repository: str, region: str, owner: str, domain: str) -> Transfer:
    """Return the fact that a repository's packages are stored in its domain, which another account may own."""
    arn = f"arn:aws:codeartifact:{region}:{owner}:domain/{domain}"
    return Transfer(f"{REPOSITORY} {repository}", "storage", arn)


def _repository_arn(made: Item) -> str:
    owner = made.get("domainOwner") or made["account"]
    return f"arn:aws:codeartifact:{made['region']}:{owner}:repository/{made['domain']}/{made['repository']}"


def _repository(plan: Plan, resource: PlannedResource) -> None:
    owner = resource["domainOwner"] or resource.account
    plan.state(resource, _storage_fact(resource["repository"], resource.region, owner, resource["domain"]))


def _policy(plan: Plan, resource: PlannedResource) -> None:
    domain, repository = required(resource, "domain"), resource["repository"]
    path = f"repository/{domain}/{repository}" if repository else f"domain/{domain}"
    arn = f"arn:aws:codeartifact:{resource.region}:{resource['domainOwner'] or resource.account}:{path}"
    if document := resource["policyDocument"]:  # A domain's policy is removed by leaving it out.
        plan.state(resource, *_policy_facts(arn, document))


def _list_policies(caller: Calls) -> Listed:
    for domain in caller.listed("codeartifact list_domains", "domains"):
        if found := caller.one("codeartifact get_domain_permissions_policy", absent=_ABSENT, domain=domain["name"]):
            yield from _policy_facts(domain["arn"], found["policy"]["document"])
    for repository in caller.listed("codeartifact list_repositories", "repositories"):
        name, owner, domain_name = repository["name"], repository["domainOwner"], repository["domainName"]
        yield _storage_fact(name, caller.region, owner, domain_name)
        asked = {"domain": domain_name, "domainOwner": owner, "repository": name}
        if found := caller.one("codeartifact get_repository_permissions_policy", absent=_ABSENT, **asked):
            yield from _policy_facts(repository["arn"], found["policy"]["document"])


SERVICE = Service(
    "CodeArtifact",
    {
        "codeartifact.Domain": Harmless(
            "It admits nobody until it has a policy.",
            holds_data=True,
            id="{arn}",
            arn="codeartifact:{region}:{account}:domain/{domain}",
            outputs=lambda made: {"owner": made["account"]},
        ),
        "codeartifact.Repository": Modelled(
            _repository, holds_data=True, outputs=lambda made: {"arn": _repository_arn(made)}
        ),
        "codeartifact.DomainPermissions": Modelled(_policy, despite=("policyRevision",)),
        "codeartifact.RepositoryPermissionsPolicy": Modelled(_policy, despite=("policyRevision",)),
    },
    kinds=(DOMAIN, REPOSITORY, REPOSITORIES, PACKAGES),
    clients=("codeartifact",),
    regional=(_list_policies,),
    permissions=(
        "codeartifact:GetDomainPermissionsPolicy",
        "codeartifact:GetRepositoryPermissionsPolicy",
        "codeartifact:ListDomains",
        "codeartifact:ListRepositories",
    ),
)
