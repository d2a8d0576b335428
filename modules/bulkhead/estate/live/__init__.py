"""Read a live cloud, with calls that change nothing and return no secret."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bulkhead.estate.live import access, network, organization
from bulkhead.estate.live.caller import Caller, CallError
from bulkhead.estate.live.listing import Listing
from bulkhead.estate.model import Gap
from bulkhead.estate.responses import GLOBAL, Response, Responses

_ACCOUNTS_AT_ONCE = 8
_SECRETS = frozenset({"ClientSecret", "UserData"})


def read(
    caller: Caller, regions: Sequence[str], role: str, choose: Callable[[str, Mapping[str, str]], Iterable[str]]
) -> Responses:
    """`choose` gets the caller's account and the organisation's by name, and picks those to read.

    The caller reads its own account, and each other as `role` in it. What fails becomes a gap.
    """
    try:
        identity = caller.one("sts get_caller_identity")
    except CallError as error:
        return Responses(gaps=[Gap("", "the caller's account", str(error.__cause__))])
    own, partition = identity["Account"], identity["Arn"].split(":")[1]
    top = read_some(caller, own, GLOBAL, organization.LISTINGS)
    members = {each["Name"]: each["Id"] for tree in top.each("OrganizationTree") for each in tree["Accounts"]}

    def one_account(account: str) -> list[Responses]:
        try:
            there = caller if account == own else caller.assuming(f"arn:{partition}:iam::{account}:role/{role}")
        except CallError as error:
            return [Responses(gaps=[Gap(account, "the whole account", str(error.__cause__))])]
        regional = (*network.REGIONAL, *access.REGIONAL)
        return [
            read_some(there, account, GLOBAL, (*network.GLOBAL, *access.GLOBAL)),
            *(read_some(there.in_region(region), account, region, regional) for region in regions),
        ]

    with ThreadPoolExecutor(_ACCOUNTS_AT_ONCE) as pool:
        try:
            parts = [top, *(part for each in pool.map(one_account, choose(own, members)) for part in each)]
        finally:
            pool.shutdown(cancel_futures=True)
    return Responses((each for part in parts for each in part.all), (gap for part in parts for gap in part.gaps))


def read_some(caller: Caller, account: str, region: str, listings: Iterable[Listing]) -> Responses:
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
        return {key: _without_secrets(each) for key, each in value.items() if key not in _SECRETS}
    return [_without_secrets(each) for each in value] if isinstance(value, list) else value
