"""Check a lab against AWS's limits. Passing a hard limit is an error, and passing an adjustable quota is a warning."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from bulkhead.spec import acls, addresses, flows
from bulkhead.spec.addresses import Tier
from bulkhead.spec.model import Lab, Tenant
from bulkhead.spec.problems import KeyPath, KeyProblem


@dataclass(frozen=True)
class AwsLimit:
    """One of AWS's limits, with its default value and the most that AWS will raise it to."""

    what: str
    default: int
    maximum: float
    fix: str = ""

    def check(self, needed: int, path: KeyPath) -> Iterator[KeyProblem]:
        """Yield an error or a warning about the value at `path`, if `needed` is over the limit."""
        need = f"the lab needs {needed} {self.what}"
        if needed > self.maximum:
            yield KeyProblem(path, f"{need}, and AWS allows at most {self.maximum}; {self.fix}")
        elif needed > self.default:
            message = f"{need}, and AWS's default quota is {self.default}; ask Service Quotas for more"
            yield KeyProblem(path, message, warning=True)


PEERINGS = AwsLimit("peerings on the platform's VPC", 50, 125, "move some tenants to a second lab")
ACCOUNTS = AwsLimit("accounts in the organisation", 10, math.inf)
ACL_RULES = AwsLimit("rules in one direction of a network ACL", 20, 40, "join flows into port ranges")
# Rules per group times groups per interface may not pass 1,000, and a node has two groups.
GROUP_RULES = AwsLimit("rules in one direction of a security group", 60, 500, "join flows into port ranges")

_OWN_GROUP_RULES = 5  # A component adds at most this many rules to a group, besides the flows.


def check(lab: Lab) -> Iterator[KeyProblem]:
    """Yield a problem for each limit that the lab would pass."""
    tenants = len(lab.tenants)
    first_over_limit = PEERINGS.maximum if tenants > PEERINGS.maximum else PEERINGS.default
    yield from PEERINGS.check(tenants, ("tenants", int(first_over_limit)))
    yield from ACCOUNTS.check(len(lab.member_accounts) + len(lab.quarantined) + 1, ("tenants",))
    if tenants > PEERINGS.maximum:
        return
    yield from ACL_RULES.check(_most_acl_rules(lab), ("flows",))
    yield from GROUP_RULES.check(_most_group_rules(lab), ("flows",))
    for index, tenant in enumerate(lab.tenants):
        yield from _hosts_fit(lab, tenant, ("tenants", index, "gpu_hosts", "count"))
        on_demand_hosts = 0 if tenant.gpu_hosts.reservation_id else tenant.gpu_hosts.count
        if lab.target == "aws" and (on_demand_hosts or tenant.managed_gpu_nodes):
            message = f"a new account has no quota for GPU instances; raise {tenant.name}'s before it starts any"
            yield KeyProblem(("tenants", index, "gpu_hosts"), message, warning=True)


def _most_acl_rules(lab: Lab) -> int:
    plans = [acls.for_platform(lab), *(acls.for_tenant(lab, tenant) for tenant in lab.tenants)]
    # The closing deny that AWS adds counts too.
    return 1 + max(len(rules) for plan in plans for acl in plan.values() for rules in (acl.ingress, acl.egress))


def _most_group_rules(lab: Lab) -> int:
    inbound = [flows.into_platform(lab), *(flows.between(lab, "platform", tenant) for tenant in lab.tenants)]
    outbound = [flows.out_of_platform(lab), *(flows.between(lab, "tenant", tenant) for tenant in lab.tenants)]
    into_one_group = (count for side in inbound for count in Counter(opening.to for opening in side).values())
    return max(*into_one_group, *map(len, outbound)) + _OWN_GROUP_RULES


def _hosts_fit(lab: Lab, tenant: Tenant, path: KeyPath) -> Iterator[KeyProblem]:
    subnet = addresses.subnet(tenant.cidr, Tier.PRIVATE, lab.zone_ids[0])
    per_zone = math.ceil(tenant.gpu_hosts.count / len(set(lab.host_zones(tenant))))
    room = addresses.usable_addresses(subnet)
    if per_zone > room:
        message = f"{per_zone} hosts do not fit a subnet of {room} addresses; give {tenant.name} a larger cidr"
        yield KeyProblem(path, message)
