"""Read the estate from a live cloud, with calls that change nothing and return no secret.

The modules `organization`, `network` and `access` hold the listings, which are small functions that each read one kind
of resource. This module runs them in every account and region, and turns each failed call into a gap.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bulkhead.aws_client import Caller, CallError
from bulkhead.estate.live import access, network, organization
from bulkhead.estate.live.listing import Listing
from bulkhead.estate.model import Gap
from bulkhead.estate.responses import GLOBAL, Response, Responses

_ACCOUNTS_AT_ONCE = 8
_SECRETS = frozenset({"ClientSecret", "UserData"})


def read(
    caller: Caller, regions: Sequence[str], role: str, choose: Callable[[str, Mapping[str, str]], Iterable[str]]
) -> Responses:
    """Read the organisation, and the given regions of the accounts that `choose` picks.

    `choose` is given the caller's account and a mapping of the organisation's account names to IDs. The caller reads
    its own account directly, and every other one by assuming `role` there. Whatever fails becomes a gap.
    """
    try:
        identity = caller.one("sts get_caller_identity")
    except CallError as error:
        return Responses(gaps=[Gap("", "the caller's account", str(error.__cause__))])
    own_account, partition = identity["Account"], identity["Arn"].split(":")[1]
    from_organization = read_some(caller, own_account, GLOBAL, organization.LISTINGS)
    members = {
        account["Name"]: account["Id"]
        for tree in from_organization.items_of("OrganizationTree")
        for account in tree["Accounts"]
    }

    def read_account(account: str) -> list[Responses]:
        try:
            reader = (
                caller if account == own_account else caller.assuming(f"arn:{partition}:iam::{account}:role/{role}")
            )
        except CallError as error:
            return [Responses(gaps=[Gap(account, "the whole account", str(error.__cause__))])]
        regional = (*network.REGIONAL, *access.REGIONAL)
        return [
            read_some(reader, account, GLOBAL, (*network.GLOBAL, *access.GLOBAL)),
            *(read_some(reader.in_region(region), account, region, regional) for region in regions),
        ]

    with ThreadPoolExecutor(_ACCOUNTS_AT_ONCE) as pool:
        try:
            parts = [
                from_organization,
                *(
                    part
                    for account_parts in pool.map(read_account, choose(own_account, members))
                    for part in account_parts
                ),
            ]
        finally:
            pool.shutdown(cancel_futures=True)
    return Responses(
        (response for part in parts for response in part.all), (gap for part in parts for gap in part.gaps)
    )


def read_some(caller: Caller, account: str, region: str, listings: Iterable[Listing]) -> Responses:
    """Run the listings in one account and region. A listing whose call fails becomes a gap."""
    responses, gaps = [], []
    for listing in listings:
        try:
            for key, items in listing(caller):
                responses.append(Response(key, _without_secrets(items), account, region, f"{account}/{region}"))
        except CallError as error:
            gaps.append(Gap(account, f"{error.call} in {region}", str(error.__cause__)))
    return Responses(responses, gaps)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(member) for key, member in value.items() if key not in _SECRETS}
    return [_without_secrets(member) for member in value] if isinstance(value, list) else value
