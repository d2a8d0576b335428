"""A VPC with its own way to the internet, closed to every private range that it has not approved."""

from collections.abc import Mapping, Sequence
from ipaddress import IPv4Network

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from bulkhead.aws import policy
from bulkhead.aws.component import FAILED_CREATION, Component, Scope
from bulkhead.aws.key import log_group
from bulkhead.aws.role import Role
from bulkhead.spec import addresses
from bulkhead.spec.acls import AclPlan, AclPlanRule
from bulkhead.spec.addresses import ANYWHERE, Tier

_PROTOCOL_NUMBERS = {"all": "-1", "icmp": "1", "tcp": "6", "udp": "17"}


class Network(Component, token="bulkhead:aws:Network"):
    """A VPC with its subnets, gateways, routes and ACLs.

    Routes and ACL rules are resources of their own, as inline ones would erase what other stacks add.
    """

    def __init__(
        self,
        name: str,
        scope: Scope,
        *,
        cidr: IPv4Network,
        zones: Sequence[str],
        acls: Mapping[Tier, AclPlan],
        nat_per_zone: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        self._scope = scope
        self.cidr = cidr
        self.vpc = aws.ec2.Vpc(
            name,
            cidr_block=str(cidr),
            enable_dns_support=True,  # Private zones need both.
            enable_dns_hostnames=True,
            tags=self._named(),
            opts=self.child(),
        )
        self.subnets = {tier: {zone: self._subnet(tier, zone) for zone in sorted(zones)} for tier in Tier}
        self.internet_gateway = aws.ec2.InternetGateway(name, vpc_id=self.vpc.id, tags=self._named(), opts=self.child())
        self.private_route_tables = self._routing(sorted(zones) if nat_per_zone else zones[:1])
        self.private_route_table_ids = {zone: table.id for zone, table in self.private_route_tables.items()}

        # The defaults are adopted and emptied, so that whatever falls back on them is cut off.
        own_acls = [self._acl(tier, acls[tier]) for tier in Tier]
        aws.ec2.DefaultNetworkAcl(
            name,
            default_network_acl_id=self.vpc.default_network_acl_id,
            tags=self._named("default"),
            opts=self.child(depends_on=own_acls),
        )
        aws.ec2.DefaultSecurityGroup(
            name, vpc_id=self.vpc.id, ingress=[], egress=[], tags=self._named("default"), opts=self.child()
        )
        self.register_outputs({"vpc_id": self.vpc.id})

    def subnet_ids(self, tier: Tier = Tier.PRIVATE) -> list[Output[str]]:
        return [subnet.id for subnet in self.subnets[tier].values()]

    def _named(self, *parts: str) -> dict[str, str]:
        return {"Name": self._scope.name(*parts)}

    def _subnet(self, tier: Tier, zone: str) -> aws.ec2.Subnet:
        balancers = "kubernetes.io/role/elb" if tier is Tier.PUBLIC else "kubernetes.io/role/internal-elb"
        return aws.ec2.Subnet(
            f"{self.name}-{tier}-{zone}",
            vpc_id=self.vpc.id,
            cidr_block=str(addresses.subnet(self.cidr, tier, zone)),
            availability_zone_id=zone,
            map_public_ip_on_launch=False,
            tags={**self._named(tier, zone), "bulkhead:tier": tier.value, balancers: "1"},
            opts=self.child(),
        )

    def _routing(self, nat_zones: Sequence[str]) -> dict[str, aws.ec2.RouteTable]:
        self._route_table("public", self.subnets[Tier.PUBLIC], gateway_id=self.internet_gateway.id)
        nats = {zone: self._nat(zone) for zone in nat_zones}
        return {
            zone: self._route_table(
                f"private-{zone}", {zone: subnet}, nat_gateway_id=nats.get(zone, nats[nat_zones[0]]).id
            )
            for zone, subnet in self.subnets[Tier.PRIVATE].items()
        }

    def _nat(self, zone: str) -> aws.ec2.NatGateway:
        name, tags = f"{self.name}-{zone}", self._named("nat", zone)
        # A NAT gateway fails if its VPC has no internet gateway yet.
        address = aws.ec2.Eip(name, domain="vpc", tags=tags, opts=self.child(depends_on=[self.internet_gateway]))
        subnet = self.subnets[Tier.PUBLIC][zone]
        return aws.ec2.NatGateway(
            name,
            allocation_id=address.allocation_id,
            subnet_id=subnet.id,
            tags=tags,
            opts=self.child(replace_on_changes=FAILED_CREATION),
        )

    def _route_table(
        self,
        label: str,
        subnets: Mapping[str, aws.ec2.Subnet],
        *,
        gateway_id: Input[str] | None = None,
        nat_gateway_id: Input[str] | None = None,
    ) -> aws.ec2.RouteTable:
        name = f"{self.name}-{label}"
        table = aws.ec2.RouteTable(name, vpc_id=self.vpc.id, tags=self._named(label), opts=self.child())
        aws.ec2.Route(
            f"{name}-internet",
            route_table_id=table.id,
            destination_cidr_block=str(ANYWHERE),
            gateway_id=gateway_id,
            nat_gateway_id=nat_gateway_id,
            opts=self.child(),
        )
        for subnet in subnets.values():
            aws.ec2.RouteTableAssociation(
                subnet.pulumi_resource_name, route_table_id=table.id, subnet_id=subnet.id, opts=self.child()
            )
        return table

    def _acl(self, tier: Tier, plan: AclPlan) -> aws.ec2.NetworkAcl:
        acl = aws.ec2.NetworkAcl(
            f"{self.name}-{tier}",
            vpc_id=self.vpc.id,
            subnet_ids=self.subnet_ids(tier),
            tags=self._named(tier),
            opts=self.child(),
        )
        for egress, rules in ((False, plan.ingress), (True, plan.egress)):
            for rule in rules:
                self._acl_rule(acl, rule, egress)
        return acl

    def _acl_rule(self, acl: aws.ec2.NetworkAcl, rule: AclPlanRule, egress: bool) -> None:
        icmp, ports = (rule.ports, None) if rule.protocol == "icmp" else (None, rule.ports)
        aws.ec2.NetworkAclRule(
            f"{acl.pulumi_resource_name}-{'out' if egress else 'in'}-{rule.number}",
            network_acl_id=acl.id,
            egress=egress,
            rule_number=rule.number,
            rule_action=rule.action,
            cidr_block=str(rule.network),
            protocol=_PROTOCOL_NUMBERS[rule.protocol],
            from_port=ports.first if ports else None,
            to_port=ports.last if ports else None,
            icmp_type=icmp.first if icmp else None,
            icmp_code=icmp.last if icmp else None,
            opts=self.child(),
        )


class FlowLogs(Component, token="bulkhead:aws:FlowLogs"):
    """A log of a VPC's accepted and rejected traffic, in an encrypted log group of its own account."""

    def __init__(
        self,
        name: str,
        scope: Scope,
        network: Network,
        *,
        key_arn: Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        group = log_group(self, f"/bulkhead/{scope.name()}/{name}", key_arn)
        own_account = {"StringEquals": {"aws:SourceAccount": scope.account_id}}
        role = Role(
            name,
            scope,
            trust=[
                policy.allow("Service", "sts:AssumeRole", None, who=policy.service("vpc-flow-logs"), when=own_account)
            ],
            statements=[
                policy.allow(
                    "Write",
                    "logs:CreateLogStream logs:DescribeLogStreams logs:PutLogEvents",
                    Output.concat(group.arn, ":*"),
                ),
                policy.allow("Find", "logs:DescribeLogGroups"),
            ],
            opts=self.child(),
        )
        aws.ec2.FlowLog(
            name,
            vpc_id=network.vpc.id,
            traffic_type="ALL",
            log_destination_type="cloud-watch-logs",
            log_destination=group.arn,
            iam_role_arn=role.arn,
            opts=self.child(),
        )
        self.register_outputs({})
