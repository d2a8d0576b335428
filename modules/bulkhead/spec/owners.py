"""The owners file: who owns what, in an estate that Bulkhead did not build."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from bulkhead.spec import document, load, names
from bulkhead.spec import values as v
from bulkhead.spec.model import Protocol, Waiver
from bulkhead.spec.model.base import FileSection
from bulkhead.spec.problems import Finding, KeyPath

FORMAT_VERSION = 1

Area = Literal["network", "iam", "dns"]


class Holdings(FileSection):
    accounts: tuple[v.AccountId, ...] = ()
    vpcs: tuple[v.VpcId, ...] = ()


class Owner(Holdings):
    name: v.TenantName


class SharedFlow(FileSection):
    source: Literal["platform", "tenant"] = Field(alias="from")
    port: v.PortRange
    protocol: Protocol = "tcp"
    tenants: tuple[str, ...] | None = Field(None, min_length=1)
    reason: str


class Owners(FileSection):
    version: int = Field(ge=1, le=FORMAT_VERSION)
    tenants: tuple[Owner, ...] = Field(min_length=1)
    platform: Holdings = Holdings()
    trusted: tuple[v.AccountId, ...] = ()
    flows: tuple[SharedFlow, ...] = ()
    checks: tuple[Area, ...] = Field(("network", "iam", "dns"), min_length=1)
    role: v.RoleName = names.BOOTSTRAP_ROLE
    regions: tuple[v.AnyRegion, ...] = ()
    waivers: tuple[Waiver, ...] = ()

    @property
    def holdings(self) -> dict[str, Holdings]:
        return {names.PLATFORM: self.platform, **{tenant.name: tenant for tenant in self.tenants}}


def read(path: Path) -> Owners:
    owners, _ = load.checked(document.read_text(path), path, Owners, FORMAT_VERSION, _problems)
    return owners


def _problems(owners: Owners) -> Iterator[Finding]:
    places: list[tuple[KeyPath, str, tuple[str, ...]]] = [(("trusted",), "trusted", owners.trusted)]
    places += [(("platform",), "the platform", (*owners.platform.accounts, *owners.platform.vpcs))]
    for index, tenant in enumerate(owners.tenants):
        places.append((("tenants", index), tenant.name, (f"the name {tenant.name}", *tenant.accounts, *tenant.vpcs)))
        if not (tenant.accounts or tenant.vpcs):
            yield Finding(("tenants", index), f"{tenant.name} owns nothing; list its accounts or its vpcs")
    taken: dict[str, KeyPath] = {}
    for path, owner, things in places:
        for thing in things:
            if taken.setdefault(thing, path) != path:
                yield Finding(path, f"{thing} is given twice, the second time to {owner}; keep one")
    known = [tenant.name for tenant in owners.tenants]
    for index, flow in enumerate(owners.flows):
        for name in set(flow.tenants or ()).difference(known):
            fix = v.suggestion(name, known, "add it, or take it off the list")
            yield Finding(("flows", index, "tenants"), f"the file has no tenant {name!r}; {fix}")
