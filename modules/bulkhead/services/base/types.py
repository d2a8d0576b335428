"""What a module says of its service, and of each of the provider's resource types in it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from bulkhead.services.base.import_ids import Finder
from bulkhead.services.base.listing import Listing
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import Resource, ResourceKind
from bulkhead.services.base.responses import Item, Responses

OWN_ACCOUNT = ("{account}",)
"""In `only_if`, this stands for the ID of the account that the resource is in."""


@dataclass(frozen=True)
class ResourceType:
    """What is known of a resource type, whether or not it is modelled."""

    _: KW_ONLY
    holds_data: bool = False
    """If this is true, deleting or replacing the resource loses something that the program cannot make again."""
    expiry: Callable[[Item], Mapping[str, float]] | None = None
    """Given the inputs, this returns what the resource deletes as it ages, each with how much of it is kept.

    An example is `{"log events": 14}`. A change that adds a key or lowers a number loses data.
    """
    expires_in: str = ""
    """For a rule that is a resource of its own, this input names the store. Adding it to an old store loses data."""
    holds_data_without: str = ""
    """Only a resource that leaves out this input holds data, as a hosted zone with no VPCs is a public one."""
    id: str = "{digest}"
    """A plan makes up the resource's ID from this template, which may also be "{arn}".

    Templates have the inputs, `account`, `region`, `digest` and `id`. A missing input becomes a generated name.
    """
    arn: str = ""
    """This is the template of the ARN, from the service on."""
    outputs: Callable[[Item], Item] | None = None
    """This makes up further outputs, from the same values as the templates have, and `arn`."""
    import_id: Finder | None = None
    is_encrypted: Callable[[PlannedResource], object] | None = None
    """If this is given, the rule `unencrypted` applies to the type."""
    unless: tuple[str, ...] = ()
    """A resource that sets one of these inputs is unmodelled. A nested input is a path, such as `logging.bucket`."""
    only_if: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """A resource that gives one of these inputs any other value is unmodelled. It may leave them out."""
    writes_to: tuple[str, ...] = ()
    """These inputs name buckets that the resource writes to. A plan's check judges each as a `Transfer`."""
    only_reads: tuple[str, ...] = ()
    """These top-level inputs of a harmless type may name another account's resource, because nothing is sent to it."""
    despite: tuple[str, ...] = ()
    """These inputs name a policy, a principal, an account, a share or a network, and were found to let nobody in."""


@dataclass(frozen=True)
class Modelled(ResourceType):
    """A type that the checker judges. `read` adds what a planned resource means to the plan."""

    read: Callable[[Plan, PlannedResource], object]


@dataclass(frozen=True)
class Harmless(ResourceType):
    """A type that lets nobody in and no data out, for the given reason."""

    reason: str


@dataclass(frozen=True)
class Unmodelled(ResourceType):
    """A type that the checker does not judge. `risk` completes the sentence "It can ..."."""

    risk: str


@dataclass(frozen=True, eq=False)
class Service:
    """All that is known of one AWS service."""

    name: str
    """Reports call it this, such as "EFS"."""
    types: Mapping[str, ResourceType]
    """These are by the short name of the type. A plan's resources are read in this order."""
    _: KW_ONLY
    after: tuple[str, ...] = ()
    """A plan's resources of these services are read first."""
    bears_on_the_network: bool = False
    """If this is true, a resource of this service can change where a packet goes."""
    kinds: Sequence[ResourceKind] = ()
    clients: tuple[str, ...] = ()
    """Its listings call these boto3 services."""
    regional: Sequence[Listing] = ()
    """These listings read each region of a live account."""
    worldwide: Sequence[Listing] = ()
    """These listings read each live account once."""
    permissions: tuple[str, ...] = ()
    """A lab's verifier role is given these actions, which the listings need."""
    keys: tuple[str, ...] = ()
    """Its listings yield AWS's own items under these keys. A service that yields only facts has none."""
    parse: Callable[[Responses], Iterable[Resource]] | None = None
    """This turns those items into the resources that have policies."""
