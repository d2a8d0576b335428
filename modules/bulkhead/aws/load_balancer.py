"""A tenant's public ALB: the only way in from the internet."""

from dataclasses import dataclass

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from bulkhead.aws.component import FAILED_CREATION, Component, Scope
from bulkhead.aws.network import Network
from bulkhead.aws.security_group import SecurityGroup
from bulkhead.spec import model, names
from bulkhead.spec.acls import HTTPS
from bulkhead.spec.addresses import ANYWHERE, Tier
from bulkhead.spec.values import Ports

_NAME_LIMIT = 32


@dataclass(frozen=True)
class PublicName:
    """A host name in a delegated public zone, and a provider that may write to that zone."""

    hostname: str
    zone_id: Input[str]
    provider: aws.Provider


class LoadBalancer(Component, token="bulkhead:aws:LoadBalancer"):
    """A public ALB. HTTPS needs a certificate, or a public name to get one for; with neither, it has no listener."""

    def __init__(
        self,
        name: str,
        scope: Scope,
        network: Network,
        settings: model.LoadBalancer,
        *,
        public_name: PublicName | None = None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        self.group = SecurityGroup(name, scope, network, opts=self.child())
        self.target_ports = Ports(settings.target_port, settings.target_port)
        balancer = aws.lb.LoadBalancer(
            name,
            name=names.fit(scope.name(), _NAME_LIMIT),
            load_balancer_type="application",
            internal=False,
            subnets=network.subnet_ids(Tier.PUBLIC),
            security_groups=[self.group.id],
            drop_invalid_header_fields=True,
            # ELB refuses a public load balancer in a VPC that has no internet gateway yet.
            opts=self.child(depends_on=[network.internet_gateway], replace_on_changes=FAILED_CREATION),
        )
        targets = aws.lb.TargetGroup(
            name,
            name=names.fit(scope.name(str(settings.target_port)), _NAME_LIMIT),
            vpc_id=network.vpc.id,
            target_type="ip",
            protocol="HTTP",
            port=settings.target_port,
            opts=self.child(delete_before_replace=False),  # A listener holds on to the old one.
        )

        certificate_arn: Input[str] | None = settings.certificate_arn
        if public_name:
            certificate_arn = certificate_arn or self._certificate(public_name)
            aws.route53.Record(
                name,
                zone_id=public_name.zone_id,
                name=public_name.hostname,
                type="A",
                aliases=[{"name": balancer.dns_name, "zone_id": balancer.zone_id, "evaluate_target_health": False}],
                opts=self.child(provider=public_name.provider),
            )
        if certificate_arn is not None:
            self.group.allow("in", ANYWHERE, HTTPS, "HTTPS from the internet")
            aws.lb.Listener(
                name,
                load_balancer_arn=balancer.arn,
                protocol="HTTPS",
                port=HTTPS.first,
                ssl_policy="ELBSecurityPolicy-TLS13-1-2-2021-06",
                certificate_arn=certificate_arn,
                default_actions=[{"type": "forward", "target_group_arn": targets.arn}],
                opts=self.child(),
            )
        self.dns_name = balancer.dns_name
        self.target_group_arn = targets.arn
        self.register_outputs({"dns_name": self.dns_name, "target_group_arn": self.target_group_arn})

    def _certificate(self, public_name: PublicName) -> Output[str]:
        """Request a certificate, validate it through DNS, and return its ARN once it is issued."""
        certificate = aws.acm.Certificate(
            self.name,
            domain_name=public_name.hostname,
            validation_method="DNS",
            opts=self.child(delete_before_replace=False),  # ACM keeps a certificate that is in use.
        )
        challenge = certificate.domain_validation_options[0]
        proof = aws.route53.Record(
            f"{self.name}-validation",
            zone_id=public_name.zone_id,
            name=challenge.apply(lambda option: str(option.resource_record_name)),
            type="CNAME",
            ttl=300,
            records=[challenge.apply(lambda option: str(option.resource_record_value))],
            opts=self.child(provider=public_name.provider),
        )
        issued = aws.acm.CertificateValidation(
            self.name, certificate_arn=certificate.arn, validation_record_fqdns=[proof.fqdn], opts=self.child()
        )
        return issued.certificate_arn
