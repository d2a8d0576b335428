"""Read the estate from a live cloud, with calls that change nothing and return no secret.

Each module of `services` has its listings, which are small functions that each read one kind of resource. This module
runs them in every account and region, and turns each failed call into a gap.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from bulkhead.aws_client import Caller, CallError
from bulkhead.services import ecr, organizations, table
from bulkhead.services.base import facts
from bulkhead.services.base.listing import Listing
from bulkhead.services.base.responses import FACTS_KEY, GLOBAL, Gap, Item, Response, Responses
from bulkhead.services.base.types import Service

_ACCOUNTS_AT_ONCE = 8
_NOT_SUBSCRIBED = ("OptInRequired", "SubscriptionRequiredException")
_SECRETS = frozenset({"ClientSecret", "UserData"})


@dataclass(frozen=True)
class AccountScope:
    """Where to read one account."""

    regions: Sequence[str] = ()
    """If there are none, every region is read that the account has enabled, and that no SCP closes."""
    registries: Sequence[str] = ()
    """Of these further regions, only the repositories are read."""


def read(
    caller: Caller,
    role: str,
    choose: Callable[[str, Mapping[str, str]], Mapping[str, AccountScope]],
    in_use: Collection[str] | None = None,
) -> Responses:
    """Read the organisation, and the accounts that `choose` picks.

    `choose` is given the caller's account and a mapping of the organisation's account names to IDs. The caller reads
    its own account directly, and every other one by assuming `role` there. Whatever fails becomes a gap.

    If `in_use` is given, the cloud is known to have nothing in any other boto3 service, which so needs no call.
    """
    try:
        identity = caller.one("sts get_caller_identity")
    except CallError as error:
        return Responses(gaps=[Gap("", "the caller's account", str(error.__cause__))])
    own_account, partition = identity["Account"], identity["Arn"].split(":")[1]
    from_organization = read_some(caller, own_account, GLOBAL, [organizations.list_tree])
    members = {
        account["Name"]: account["Id"]
        for tree in from_organization.items_of("OrganizationTree")
        for account in tree["Accounts"]
    }

    def read_account(account: str, scope: AccountScope) -> list[Responses]:
        try:
            role_arn = f"arn:{partition}:iam::{account}:role/{role}"
            reader = caller if account == own_account else caller.assuming(role_arn)
            regions = scope.regions or _open_regions(reader)
        except CallError as error:
            return [Responses(gaps=[Gap(account, "the whole account", str(error.__cause__))])]
        registries = [region for region in scope.registries if region not in regions]
        return [
            _read_place(reader, account, GLOBAL, in_use),
            *(_read_place(reader.in_region(region), account, region, in_use) for region in regions),
            *(read_some(reader.in_region(region), account, region, ecr.SERVICE.regional) for region in registries),
        ]

    scopes, parts = choose(own_account, members), [from_organization]
    with ThreadPoolExecutor(_ACCOUNTS_AT_ONCE) as pool:
        try:
            for account_parts in pool.map(read_account, scopes, scopes.values()):
                parts += account_parts
        finally:
            pool.shutdown(cancel_futures=True)
    return Responses(
        (response for part in parts for response in part.all), (gap for part in parts for gap in part.gaps)
    )


def _open_regions(caller: Caller) -> list[str]:
    """Return the account's enabled regions, but for those in which AWS says that an SCP forbids even a look."""

    def is_open(region: str) -> bool:
        try:
            caller.in_region(region).one("ec2 describe_vpcs")
        except CallError as error:
            return "service control policy" not in str(error)
        return True

    enabled = sorted(region["RegionName"] for region in caller.listed("ec2 describe_regions", "Regions"))
    return [region for region in enabled if region == caller.region or is_open(region)]


def _read_place(caller: Caller, account: str, region: str, in_use: Collection[str] | None) -> Responses:
    """Read every service in one region of an account, or those that have no regions."""
    responses, gaps, stated = list[Response](), list[Gap](), list[Item]()
    for service in table.SERVICES:
        if listings := service.worldwide if region == GLOBAL else service.regional:
            part = read_some(caller, account, region, () if _is_empty(caller, service, region, in_use) else listings)
            responses += (response for response in part.all if response.key != FACTS_KEY)
            gaps += part.gaps
            found = [fact for item in part.items_of(FACTS_KEY) for fact in item["Facts"]]
            stated.append({"Service": service.name, "Facts": found})
    return Responses([*responses, Response(FACTS_KEY, stated, account, region, f"{account}/{region}")], gaps)


def _is_empty(caller: Caller, service: Service, region: str, in_use: Collection[str] | None) -> bool:
    """Return whether a service is known to have nothing here. One that has keys must give them all the same."""
    if service.keys:
        return False
    if in_use is not None:
        return not any(client in in_use for client in service.clients)
    return region != GLOBAL and not any(map(caller.is_offered, service.clients))


def read_some(caller: Caller, account: str, region: str, listings: Iterable[Listing]) -> Responses:
    """Run the listings in one account and region. A listing whose call fails becomes a gap."""
    responses, gaps, stated, origin = [], [], [], f"{account}/{region}"
    for listing in listings:
        try:
            for found in listing(caller):
                if isinstance(found, tuple):
                    responses.append(Response(found[0], _without_secrets(found[1]), account, region, origin))
                else:
                    stated.append(facts.to_item(found))
        except CallError as error:
            if error.code not in _NOT_SUBSCRIBED:  # An account has nothing in a service that it cannot use.
                gaps.append(Gap(account, f"{error.call} in {region}", str(error.__cause__)))
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            what = f"{listing.__module__.rpartition('.')[2]} in {region}"
            gaps.append(Gap(account, what, f"an answer is not as AWS documents it ({type(error).__name__})"))
    if stated:
        responses.append(Response(FACTS_KEY, [{"Facts": stated}], account, region, origin))
    return Responses(responses, gaps)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(member) for key, member in value.items() if key not in _SECRETS}
    return [_without_secrets(member) for member in value] if isinstance(value, list) else value
