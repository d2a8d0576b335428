"""Write a small plan by hand and verify it, in milliseconds. Its inputs are checked against the provider's."""

import json
from datetime import date

from bulkhead.estate import planned
from bulkhead.estate.parse import parse
from bulkhead.estate.placeholders import Placeholders
from bulkhead.isolation.ownership import Ownership
from bulkhead.isolation.verify import verify
from bulkhead.services.base.planned import UNKNOWN, PlannedResource
from bulkhead.spec.owners import Owners
from support import provider_types

A, B, PLATFORM, MANAGEMENT, OUTSIDER = "111111111111", "222222222222", "333333333333", "123456789012", "555555555555"
REGION = "us-east-1"


def root(account):
    return {"AWS": f"arn:aws:iam::{account}:root"}


def policy(who, action, resource="*", **condition):
    """Return the text of a policy that allows one thing."""
    parts = {"Effect": "Allow", "Principal": who, "Action": action, "Resource": resource, "Condition": condition}
    return json.dumps({"Version": "2012-10-17", "Statement": [{key: part for key, part in parts.items() if part}]})


def ownership(*waivers):
    """Return the owners: the tenants a and b, the platform, and a trusted management account."""
    tenants = [{"name": "a", "accounts": [A]}, {"name": "b", "accounts": [B]}]
    given = {"tenants": tenants, "platform": {"accounts": [PLATFORM]}, "trusted": [MANAGEMENT], "waivers": waivers}
    return Ownership.of_file(Owners.model_validate({"version": 1, **given}))


class Planner:
    """A plan, whose resources are tenant b's unless they name another account."""

    def __init__(self):
        self.resources, self._placeholders = [], Placeholders()
        for account in (A, B, PLATFORM):  # An owner must have something.
            self.add("ebs.EncryptionByDefault", account, account=account)

    def add(self, kind, label="it", /, *, account=B, **inputs):
        """Add a resource, and return it. `label` is its name in the program, and `resource["arn"]` is an output."""
        if ":" not in kind:
            assert set(_paths(inputs)) <= {*provider_types.inputs_of(kind), *_in_maps(kind, inputs)}, kind
        urn, region = f"urn:pulumi:test::test::{account}${kind}::{label}", inputs.get("region", REGION)
        inputs |= {"tagsAll": inputs.get("tags", {})}
        made_id, values, _ = self._placeholders.of(kind, urn, account, region, inputs)
        unknown = [key for key, value in inputs.items() if UNKNOWN in json.dumps(value)]
        self.resources.append(
            PlannedResource("test", kind, label, made_id, account, region, values, urn, inputs, unknown)
        )
        return self.resources[-1]

    def network(self, account=B):
        """Add a VPC, and return it with its private and its public subnet."""
        start = f"10.{account[0]}"
        vpc = self.add("ec2.Vpc", account=account, cidrBlock=f"{start}.0.0/16")
        place = {"account": account, "vpcId": vpc.id}
        private, public = (
            self.add("ec2.Subnet", name, **place, cidrBlock=f"{start}.{number}.0/24", availabilityZone=f"{REGION}a")
            for number, name in enumerate(("private", "public"))
        )
        route = {"cidrBlock": "0.0.0.0/0", "gatewayId": self.add("ec2.InternetGateway", **place).id}
        table = self.add("ec2.RouteTable", "public", **place, routes=[route])
        self.add("ec2.RouteTableAssociation", "public", account=account, routeTableId=table.id, subnetId=public.id)
        return vpc, private, public

    def estate(self):
        return parse(planned.responses(self.resources))

    def verify(self, *waivers):
        return verify(self.estate(), ownership(*waivers), date.today())

    def rules(self, *waivers):
        """Return the rules of the findings that stand."""
        return {finding.rule for finding in self.verify(*waivers).findings}


def _paths(value, above=()):
    for member in value if isinstance(value, list) else [value]:
        for key, inner in member.items() if isinstance(member, dict) else ():
            yield ".".join((*above, key))
            yield from _paths(inner, (*above, key))


def _in_maps(kind, inputs):
    """Return the given paths that lie inside a free-form map, such as `tags`."""
    known = provider_types.inputs_of(kind)
    leaves = tuple(f"{path}." for path in known if not any(other.startswith(f"{path}.") for other in known))
    return [path for path in _paths(inputs) if path.startswith(leaves)]
