"""RAM: the calls with which the provider manages a share's principals, resources, permissions and tags."""

import json
from typing import Any

from moto.ram import urls
from moto.ram.exceptions import UnknownResourceException
from moto.ram.models import ResourceAccessManagerBackend, ResourceShare
from moto.ram.responses import ResourceAccessManagerResponse as RamResponse

from bulkhead.sandbox.cloud.patching import Method, around, extra, instead, missing

for _call in ("associateresourceshare", "disassociateresourceshare", "listresourcesharepermissions"):
    urls.url_paths[f"{{0}}/{_call}$"] = RamResponse.dispatch


def _share(call: Any) -> Any:
    arn = call.request_params.get("resourceShareArn")
    if not (share := next((share for share in call.ram_backend.resource_shares if share.arn == arn), None)):
        raise UnknownResourceException(f"ResourceShare {arn} could not be found.")
    return share


@around(ResourceShare, "__init__")
def _with_tags_and_permissions(original: Method, share: Any, *args: Any, **given: Any) -> None:
    original(share, *args, **given)
    extra(share, "given").update(tags=given.get("tags", []), permissions=given.get("permissionArns", []))


@around(ResourceShare)
def describe(original: Method, share: Any) -> Any:
    return original(share) | {"tags": extra(share, "given").get("tags", [])}


@instead(RamResponse)
def get_resource_shares(call: Any) -> str:
    """Keep to the shares that are asked for. The sandbox does not show an account what others share with it."""
    asked = call.request_params
    backend: ResourceAccessManagerBackend = call.ram_backend
    shares = (
        []
        if asked.get("resourceOwner") == "OTHER-ACCOUNTS"
        else backend.get_resource_shares(asked.get("resourceOwner"))["resourceShares"]
    )
    wanted = [
        share
        for share in shares
        if share["resourceShareArn"] in asked.get("resourceShareArns", [share["resourceShareArn"]])
        and share["name"] == asked.get("name", share["name"])
        and share["status"] == asked.get("resourceShareStatus", share["status"])
    ]
    return json.dumps({"resourceShares": wanted})


@missing(RamResponse)
def list_resource_share_permissions(call: Any) -> str:
    return json.dumps({"permissions": [{"arn": arn} for arn in extra(_share(call), "given").get("permissions", ())]})


@missing(RamResponse)
def associate_resource_share(call: Any) -> str:
    share, asked = _share(call), call.request_params
    share.add_principals([name for name in asked.get("principals", ()) if name not in share.principals])
    share.add_resources([arn for arn in asked.get("resourceArns", ()) if arn not in share.resource_arns])
    return _associations(share, asked, "ASSOCIATED")


@missing(RamResponse)
def disassociate_resource_share(call: Any) -> str:
    share, asked = _share(call), call.request_params
    share.principals = [name for name in share.principals if name not in asked.get("principals", ())]
    share.resource_arns = [arn for arn in share.resource_arns if arn not in asked.get("resourceArns", ())]
    return _associations(share, asked, "DISASSOCIATED")


def _associations(share: Any, asked: dict[str, Any], status: str) -> str:
    found = [
        {"resourceShareArn": share.arn, "associatedEntity": entity, "associationType": kind, "status": status}
        for kind, key in (("PRINCIPAL", "principals"), ("RESOURCE", "resourceArns"))
        for entity in asked.get(key, ())
    ]
    return json.dumps({"resourceShareAssociations": found})
