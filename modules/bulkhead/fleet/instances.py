"""A lab's GPU hosts as its cloud reports them, seen from the platform's runner."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from bulkhead.errors import BulkheadError
from bulkhead.spec import names, sites

if TYPE_CHECKING:
    from bulkhead.aws_client import Caller
    from bulkhead.spec.model import Lab, Tenant

_SESSION = "bulkhead-fleet"
_RENEW_SECONDS = 1800  # A session that one role got from another lasts an hour, and a rollout may last longer.
_ALIVE = {"Name": "instance-state-name", "Values": ["pending", "running", "stopping", "stopped"]}


@dataclass(frozen=True)
class Instance:
    """An EC2 instance that is tagged as a GPU host."""

    id: str
    name: str
    tenant: str
    zone: str
    type: str
    address: str
    model: str
    gpus: int
    cpus: int = 1
    memory_mib: int = 1024
    region: str = ""
    in_extra_region: bool = False
    """Whether `region` is one of its tenant's extra regions, and not the main one."""
    pool: str = names.DEFAULT_POOL
    efas: int = 0
    """How many of its interfaces are Elastic Fabric Adapters."""

    @property
    def site(self) -> str:
        """The label of its site, such as `team-a` or `team-a@us-west-2`."""
        return f"{self.tenant}@{self.region}" if self.in_extra_region else self.tenant

    @property
    def pool_label(self) -> str:
        """The label of its pool within the lab, such as `team-a/train`."""
        return names.pool_label(self.site, self.pool)


@dataclass(frozen=True)
class Census:
    """The hosts that the tenants' accounts list."""

    hosts: Sequence[Instance]
    unlisted: Mapping[str, str]
    """This says why each tenant that is missing could not be listed."""

    @property
    def problems(self) -> list[str]:
        return [f"the hosts of {tenant} cannot be listed: {cause}" for tenant, cause in self.unlisted.items()]


def _place(pools: list[str], instance: Instance) -> tuple[bool, int, str, int, str]:
    """Return a key that sorts hosts by these pools and then by number. A host that is named by its ID comes last."""
    rank = pools.index(instance.pool) if instance.pool in pools else len(pools)
    return instance.name.endswith(instance.id), rank, instance.pool, len(instance.name), instance.name


def role_filters(*roles: str) -> list[object]:
    """Return EC2's filters for the instances that have one of these roles and are not terminated."""
    return [_ALIVE, {"Name": "tag:bulkhead:role", "Values": list(roles)}]


class TenantAccounts:
    """The tenants' accounts, each entered as its deploy role by way of the platform's deployer.

    `runner` is the caller to start from, in the platform's account. `session` names each role's session.
    """

    def __init__(self, lab: "Lab", runner: "Caller", session: str = _SESSION) -> None:
        self._lab, self.runner, self._session = lab, runner, session
        self._sites = sites.of_lab(lab)
        self._callers: dict[str, tuple[dict[str, Caller], float]] = {}

    @cached_property
    def platform(self) -> str:
        """The ID of the platform's account."""
        return str(self.runner.one("sts get_caller_identity")["Account"])

    @cached_property
    def _accounts(self) -> dict[str, str]:
        """Each address range's account. The runner cannot list the organisation, but it sees the peerings."""
        own = self.platform
        peerings = self.runner.listed("ec2 describe_vpc_peering_connections", "VpcPeeringConnections")
        return {
            peering["AccepterVpcInfo"]["CidrBlock"]: peering["AccepterVpcInfo"]["OwnerId"]
            for peering in peerings
            if peering["Status"]["Code"] == "active" and peering["RequesterVpcInfo"]["OwnerId"] == own
        }

    def _role(self, account: str, purpose: str) -> str:
        return f"arn:aws:iam::{account}:role/{names.iam(self._lab.name, purpose)}"

    def caller(self, tenant: "Tenant", region: str | None = None) -> "Caller":
        """Return a caller in one of the tenant's regions, by default its main one.

        Its credentials are renewed before they expire.
        """
        regions = self._lab.regions_of(tenant.name)
        if time.time() >= self._callers.get(tenant.name, (None, 0))[1]:
            if not (account := self._accounts.get(str(tenant.cidr))):
                raise BulkheadError(
                    f"this account has no peering with {tenant.name}'s {tenant.cidr}; deploy it with `bulkhead up`,"
                    " and on AWS run fleet commands on the platform's runner"
                )
            role, external_id = self._role(account, names.DEPLOY), self._lab.external_id(tenant)
            deployer = self.runner.assuming(self._role(self.platform, names.DEPLOYER), RoleSessionName=self._session)
            caller = deployer.assuming(role, RoleSessionName=self._session, ExternalId=external_id)
            self._callers[tenant.name] = (
                {name: caller.in_region(name) for name in regions},
                time.time() + _RENEW_SECONDS,
            )
        return self._callers[tenant.name][0][region or regions[0]]

    def instances(self, tenant: "Tenant") -> Iterator[Instance]:
        """Yield the tenant's GPU hosts by region, pool and number. Its main region and Slurm's controller are first."""
        for site in sites.of_tenant(self._lab, tenant.name):
            ranked = [pool.name for pool in site.ranked_pools]
            yield from sorted(self.instances_at(site), key=partial(_place, ranked))

    def census(self) -> Census:
        """List every tenant's hosts. One tenant's trouble does not hide the others."""
        hosts, unlisted = [], {}
        for tenant in self._lab.tenants:
            try:
                hosts += list(self.instances(tenant))
            except BulkheadError as error:
                unlisted[tenant.name] = str(error)
        return Census(hosts, unlisted)

    def _pool_named_by(self, title: str, site: sites.Site) -> str | None:
        """Return the pool in an instance's Name tag. A tag is the tenant's text, so it may not claim another's name."""
        start = re.escape(f"{self._lab.name}-{site.name_prefix}")
        match = re.fullmatch(rf"{start}({names.POOL})-[0-9]{{1,4}}", title)
        is_proper = match and len(match[1]) <= names.LONGEST_POOL and not site.rival_for(match[1], self._sites)
        return match[1] if match and is_proper else None

    def _is_anothers(self, address: str, tenant: "Tenant") -> bool:
        """Return whether an address leads to the platform or to another tenant.

        In a VPC of its own making, a tenant can give an instance any address, and the runner would log in there.
        """
        others = (site.tenant.cidr for site in self._sites if site.tenant.name != tenant.name)
        platform = map(self._lab.platform_cidr, (self._lab.region, *self._lab.extra_regions))
        parsed = IPv4Address(address)
        return any(parsed in cidr for cidr in (*platform, *others))

    def instances_at(self, site: sites.Site) -> Iterator[Instance]:
        """Yield the GPU hosts that a tenant has in one region."""
        tenant = site.tenant
        caller = self.caller(tenant, site.region)
        try:
            reservations = caller.listed("ec2 describe_instances", "Reservations", Filters=role_filters("gpu-host"))
        except BulkheadError as error:
            # Until a new region is deployed, it has no peering and no host, and the guardrails keep it closed.
            if str(tenant.cidr) not in self._accounts and "UnauthorizedOperation" in str(error):
                return
            raise
        listed = (instance for reservation in reservations for instance in reservation["Instances"])
        found = [instance for instance in listed if not self._is_anothers(instance["PrivateIpAddress"], tenant)]
        if not (type_names := sorted({instance["InstanceType"] for instance in found})):
            return
        described = caller.listed("ec2 describe_instance_types", "InstanceTypes", InstanceTypes=type_names)
        types = {description["InstanceType"]: description for description in described}
        titles = [next((tag["Value"] for tag in instance["Tags"] if tag["Key"] == "Name"), "") for instance in found]
        for instance, title in zip(found, titles, strict=True):
            instance_id, type_name, placement = instance["InstanceId"], instance["InstanceType"], instance["Placement"]
            if "GpuInfo" not in (hardware := types.get(type_name, {})):
                raise BulkheadError(f"{instance_id} is tagged as a GPU host, but {type_name} has none")
            pool = self._pool_named_by(title, site) if titles.count(title) == 1 else None
            kinds = (interface.get("InterfaceType", "") for interface in instance.get("NetworkInterfaces", ()))
            yield Instance(
                id=instance_id,
                name=title.removeprefix(f"{self._lab.name}-") if pool else f"{tenant.name}-{instance_id}",
                tenant=tenant.name,
                zone=placement.get("AvailabilityZoneId") or placement["AvailabilityZone"],
                type=type_name,
                address=instance["PrivateIpAddress"],
                model=hardware["GpuInfo"]["Gpus"][0]["Name"],
                gpus=hardware["GpuInfo"]["Gpus"][0]["Count"] or 1,
                cpus=hardware["VCpuInfo"]["DefaultVCpus"],
                memory_mib=hardware["MemoryInfo"]["SizeInMiB"],
                region=site.region,
                in_extra_region=site.is_extra,
                pool=pool or names.DEFAULT_POOL,
                efas=sum(kind.startswith("efa") for kind in kinds),
            )

    def secret(self, tenant: "Tenant", name: str) -> str:
        """Return the text of one of the tenant's secrets, all of which are in its main region."""
        path = f"{self._lab.name}/{tenant.name}/{name}"
        call = "secretsmanager get_secret_value"
        if (
            value := self.caller(tenant)
            .one(call, absent="ResourceNotFoundException", SecretId=path)
            .get("SecretString")
        ) is None:
            raise BulkheadError(f"the secret {path} has no text; put it in with `aws secretsmanager put-secret-value`")
        return str(value)
