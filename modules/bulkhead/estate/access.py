"""The IAM part of the estate: accounts, identities, and the resources that have policies of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bulkhead.services.base.resources import Policy, Resource


@dataclass(frozen=True, slots=True)
class Account:
    """A member of the organisation, with the policies that the organisation puts on it."""

    id: str
    name: str
    organization_id: str
    path: str
    """This is the account's place in the organisation, in the form that aws:PrincipalOrgPaths has."""
    scps: Sequence[Sequence[Policy]]
    """There is one list for each level of the organisation, root first. It is empty if SCPs do not bind the account."""
    rcps: Sequence[Policy]
    management: bool


@dataclass(frozen=True, slots=True, eq=False)
class IamIdentity:
    """An IAM role or user."""

    arn: str
    name: str
    account: str
    unique_id: str
    policies: Sequence[Policy]
    """A user's policies include those of its groups."""
    boundary: Policy | None
    tags: Mapping[str, str]
    credentials: Sequence[str] = ()
    """These are the kinds of lasting credential that a user has, such as "an access key"."""
    is_outside_the_plan: bool = False
    """If this is true, a plan adds to the identity but does not make it. Its first policy stands for all it has."""


@dataclass(frozen=True, slots=True)
class Trail:
    """A CloudTrail trail."""

    arn: str
    bucket: str
    key: str | None
    organization_wide: bool
    all_regions: bool
    logging: bool
    omits: Sequence[str] = ()
    """Its selectors leave out these management events: "reads", "writes" or both."""


@dataclass(frozen=True, slots=True)
class PublicCluster:
    """An EKS cluster whose Kubernetes API has a public endpoint."""

    arn: str
    subnet_id: str
    """This is one of the cluster's subnets, which tells who owns it."""
    admits: Sequence[str]
    """The endpoint accepts connections from these ranges."""


@dataclass(frozen=True)
class AccessModel:
    """Everything in the estate that decides who may call what."""

    accounts: Mapping[str, Account]
    """These are the members of the organisation, by ID."""
    identities: Mapping[str, IamIdentity]
    resources: Mapping[str, Resource]
    trails: Sequence[Trail]
    instance_roles: Mapping[str, str]
    """This maps the ARN of each instance to the ARN of its role."""
    issuers: Mapping[str, str]
    """This maps each cluster's OIDC issuer to the cluster's account."""
    canonical_ids: Mapping[str, str]
    """This maps each of S3's canonical user IDs to its account."""
    public_clusters: Sequence[PublicCluster]
