"""A network for the tests of what runs in subnets, in a plan and in the sandbox."""

from dataclasses import dataclass

from bulkhead.estate import live
from bulkhead.estate.parse import parse
from bulkhead.sandbox import clients
from bulkhead.services.base.facts import Workload
from support.planner import REGION

EXPOSED, UNDECIDED = {"internet-exposure"}, {"undecided"}
_deployed = {}


@dataclass(frozen=True)
class Site:
    """The IDs of a VPC, a subnet that routes to the internet, and a security group that admits the internet."""

    vpc: str
    subnet: str
    group: str


def planned_site(plan):
    network, _, public = plan.network()
    rule = {"protocol": "tcp", "fromPort": 0, "toPort": 65535, "cidrBlocks": ["0.0.0.0/0"]}
    group = plan.add("ec2.SecurityGroup", "open", name="open", vpcId=network.id, ingress=[rule])
    return Site(network.id, public.id, group.id)


class DeployedSite:
    """A subnet and a security group in an account of the sandbox that only the tests of workloads use."""

    account = "700000000000"

    def __init__(self, cloud):
        self._caller = clients.caller(cloud.record, REGION, account_id=self.account, unchecked=True)
        self.client, ec2 = self._caller._client, self._caller._client("ec2")
        self.vpc = ec2.create_vpc(CidrBlock="10.2.0.0/16")["Vpc"]["VpcId"]
        self.subnet = ec2.create_subnet(VpcId=self.vpc, CidrBlock="10.2.1.0/24")["Subnet"]["SubnetId"]
        self.group = ec2.create_security_group(GroupName="open", Description="open", VpcId=self.vpc)["GroupId"]

    def read(self, service):
        """Return the estate that one service's listings find. No call may fail."""
        found = live.read_some(self._caller, self.account, REGION, service.regional)
        assert found.gaps == []
        return parse(found)


def deployed_site(cloud):
    """Return the one site of a sandbox, as an account and its clients are slow to make."""
    if cloud.record.token not in _deployed:
        _deployed[cloud.record.token] = DeployedSite(cloud)
    return _deployed[cloud.record.token]


def workloads(estate, site):
    """Return what an estate's workloads are, in words that a plan and its deployment share."""
    words = {site.subnet: "subnet", site.group: "group"}
    return sorted(
        (found.name, [*map(words.get, found.subnet_ids)], [*map(words.get, found.group_ids)], found.public)
        for _, found in estate.stated(Workload)
    )
