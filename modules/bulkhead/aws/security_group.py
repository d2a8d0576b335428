"""A security group that starts closed both ways, and is opened one named rule at a time."""

from ipaddress import IPv4Network
from typing import Literal

import pulumi
import pulumi_aws as aws

from bulkhead.aws.component import Component, Scope
from bulkhead.aws.network import Network
from bulkhead.spec.acls import HTTPS
from bulkhead.spec.addresses import ANYWHERE
from bulkhead.spec.flows import Opening
from bulkhead.spec.values import Ports


class SecurityGroup(Component, token="bulkhead:aws:SecurityGroup"):
    """A security group with no rules until its methods add them."""

    def __init__(
        self, name: str, scope: Scope, network: Network, *, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(name, opts)
        self._rules: set[str] = set()
        group = aws.ec2.SecurityGroup(
            name,
            name=scope.name(name),
            description=f"{scope.owner} {name}",
            vpc_id=network.vpc.id,
            tags={"Name": scope.name(name)},
            opts=self.child(),
        )
        self.id = group.id
        self.register_outputs({"id": group.id})

    def admit(self, flow: Opening) -> None:
        """Open the inbound end of an approved flow."""
        self.allow("in", flow.peer, flow.ports, flow.reason, flow.protocol)

    def let_out(self, flow: Opening) -> None:
        """Open the outbound end of an approved flow."""
        self.allow("out", flow.peer, flow.ports, flow.reason, flow.protocol)

    def reach(self, server: "SecurityGroup", ports: Ports | None, reason: str) -> None:
        """Open both ends of a flow within the VPC. With no ports, it is open to every protocol."""
        self.allow("out", server, ports, reason)
        server.allow("in", self, ports, reason)

    def reach_the_web(self) -> None:
        """Allow outbound HTTP and HTTPS to any address."""
        self.allow("out", ANYWHERE, HTTPS, "AWS APIs and downloads")
        self.allow("out", ANYWHERE, Ports(80, 80), "Package mirrors")

    def allow(
        self,
        direction: Literal["in", "out"],
        peer: "IPv4Network | SecurityGroup",
        ports: Ports | None,
        reason: str,
        protocol: str = "tcp",
    ) -> None:
        """Add one rule, unless the group already has it."""
        # A rule is named for what it allows, so adding one renames no other. EC2 refuses a second like it.
        label = peer.name if isinstance(peer, SecurityGroup) else str(peer).replace("/", "-")
        name = f"{self.name}-{direction}-{label}-{f'{protocol}-{ports}' if ports else 'all'}"
        if name in self._rules:
            return
        self._rules.add(name)
        rule = aws.vpc.SecurityGroupIngressRule if direction == "in" else aws.vpc.SecurityGroupEgressRule
        rule(
            name,
            security_group_id=self.id,
            description=reason,
            ip_protocol=protocol if ports else "-1",
            from_port=ports.first if ports else None,
            to_port=ports.last if ports else None,
            cidr_ipv4=None if isinstance(peer, SecurityGroup) else str(peer),
            referenced_security_group_id=peer.id if isinstance(peer, SecurityGroup) else None,
            opts=self.child(),
        )
