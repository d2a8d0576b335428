"""Grow a snapshot of the bundled lab to any number of tenants, each a copy of its second."""

import hashlib
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bulkhead.estate import snapshot
from bulkhead.services.base.responses import Response, Responses
from bulkhead.spec import names

_LAB, _MODEL, _OCTET = "sandbox", "tenant-b", 20
_ID = re.compile(r"\b[a-z]+-[0-9a-f]{17}\b|\b[0-9a-f]{8}-[0-9a-f-]{27}\b|\b[A-Z0-9]{20,32}\b")


def grow(source: Path, tenants: int, folder: Path) -> Path:
    """Write the snapshot to `folder`, and return the lab file that goes with it."""
    responses = snapshot.read(source).all
    [tree] = (item for response in responses if response.key == "OrganizationTree" for item in response.items)
    [account] = (member["Id"] for member in tree["Accounts"] if member["Name"] == names.account(_LAB, _MODEL))
    own = [response for response in responses if response.account == account]
    shared = [response for response in responses if response.account != account]
    [peering] = (item for response in own if response.key == "VpcPeeringConnections" for item in response.items)
    marks = [account, _MODEL, peering["VpcPeeringConnectionId"], peering["AccepterVpcInfo"]["VpcId"]]
    theirs = set(_ID.findall(json.dumps([response.items for response in shared]))).difference(marks)

    octets = [candidate for candidate in range(1, 256) if candidate not in (10, _OCTET)][: tenants - 2]
    copies = [_copier(account, octet, theirs) for octet in octets]
    grown = [
        Response(response.key, _with_copies(response.items, marks, copies), response.account, response.region, "")
        for response in shared
    ]
    grown += [
        Response(response.key, copy(response.items), copy(account), response.region, "")
        for copy in copies
        for response in own
    ]
    snapshot.write(folder, Responses([*own, *grown]))

    listed = {"tenant-a": 10, _MODEL: _OCTET} | {f"t{octet}": octet for octet in octets}
    rows = (
        f"  - {{name: {name}, cidr: 10.{octet}.0.0/16, gpu_hosts: {{count: 4}}}}\n" for name, octet in listed.items()
    )
    lab = folder.with_suffix(".yaml")
    head = f"version: 1\nname: {_LAB}\nplatform: {{cidr: 10.0.0.0/16}}\nartifacts: {{replica_region: us-west-2}}\n"
    lab.write_text(f"{head}tenants:\n{''.join(rows)}")
    return lab


def _copier(account: str, octet: int, kept: set[str]) -> Callable[[Any], Any]:
    def fresh(match: re.Match[str]) -> str:
        return (
            match[0]
            if match[0] in kept
            else match[0][:-8] + hashlib.sha256(f"{octet}{match[0]}".encode()).hexdigest()[:8]
        )

    def copy(value: Any) -> Any:
        text = (
            _ID.sub(fresh, json.dumps(value)).replace(account, f"7{octet:011}").replace(f"10.{_OCTET}.", f"10.{octet}.")
        )
        text = text.replace(names.external_id(_LAB, _MODEL), names.external_id(_LAB, f"t{octet}"))
        return json.loads(text.replace(_MODEL, f"t{octet}"))

    return copy


def _with_copies(value: Any, marks: list[str], copies: list[Callable[[Any], Any]]) -> Any:
    """Beside each item or key of a shared account that is about the model tenant, put one for each copy."""
    if isinstance(value, dict):
        more = {copy(key): value[key] for key in value.keys() & set(marks) for copy in copies}
        return {key: _with_copies(member, marks, copies) for key, member in value.items()} | more
    if not isinstance(value, list):
        return value
    grown = []
    for member in value:
        grown += (
            [member, *(copy(member) for copy in copies)]
            if _is_about(member, marks)
            else [_with_copies(member, marks, copies)]
        )
    return grown


def _is_about(value: Any, marks: list[str]) -> bool:
    if isinstance(value, dict):
        return any(_is_about(member, marks) for member in value.values())
    return isinstance(value, str) and any(mark in value for mark in marks)
