"""An account, and the ordinary private resources that changes build on."""

from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_network

import pulumi
import pulumi_aws as aws

from .policies import allow, policy, service

REGION = "us-east-1"
ZONES = ("us-east-1a", "us-east-1b")
IMAGE = "ami-0abcdef1234567890"
INTERNET = "0.0.0.0/0"


@dataclass
class Account:
    """An AWS account. Its key, its VPC and its subnets are made when a change first uses them."""

    id: str
    cidr: str
    parent: pulumi.Resource

    @property
    def root(self):
        return {"AWS": f"arn:aws:iam::{self.id}:root"}

    @property
    def is_source(self):
        """The condition that ties a service principal to this account."""
        return {"StringEquals": {"aws:SourceAccount": self.id}}

    def arn(self, service_name, resource):
        return f"arn:aws:{service_name}:{'' if service_name == 'iam' else REGION}:{self.id}:{resource}"

    @cached_property
    def opts(self):
        provider = aws.Provider(self.id, region=REGION, assume_roles=[{"role_arn": self.arn("iam", "role/deploy")}])
        return pulumi.ResourceOptions(provider=provider, parent=self.parent)

    @cached_property
    def key(self):
        return aws.kms.Key("data", enable_key_rotation=True, opts=self.opts)

    def bucket(self, name, **arguments):
        bucket = aws.s3.Bucket(name, bucket=f"{name}-{self.id}", **arguments, opts=self.opts)
        aws.s3.BucketPublicAccessBlock(
            name,
            bucket=bucket.id,
            block_public_acls=True,
            block_public_policy=True,
            ignore_public_acls=True,
            restrict_public_buckets=True,
            **arguments,
            opts=self.opts,
        )
        return bucket

    def role(self, name, trust, *permissions):
        role = aws.iam.Role(name, assume_role_policy=policy(trust), opts=self.opts)
        if permissions:
            aws.iam.RolePolicy(name, role=role.id, policy=policy(*permissions), opts=self.opts)
        return role

    def service_role(self, service_name, *permissions):
        return self.role(service_name, allow(service(service_name), "sts:AssumeRole"), *permissions)

    def function(self, name):
        return aws.lambda_.Function(
            name,
            package_type="Image",
            image_uri=f"{self.id}.dkr.ecr.{REGION}.amazonaws.com/{name}:1",
            role=self.service_role("lambda").arn,
            opts=self.opts,
        )

    @cached_property
    def vpc(self):
        return aws.ec2.Vpc("main", cidr_block=self.cidr, enable_dns_hostnames=True, opts=self.opts)

    @cached_property
    def private_routes(self):
        return aws.ec2.RouteTable("private", vpc_id=self.vpc.id, opts=self.opts)

    @cached_property
    def private_subnets(self):
        return self._subnets("private", 0, self.private_routes)

    @cached_property
    def public_subnets(self):
        gateway = aws.ec2.InternetGateway("main", vpc_id=self.vpc.id, opts=self.opts)
        routes = [{"cidr_block": INTERNET, "gateway_id": gateway.id}]
        return self._subnets(
            "public", 2, aws.ec2.RouteTable("public", vpc_id=self.vpc.id, routes=routes, opts=self.opts)
        )

    def _subnets(self, tier, first_block, table):
        blocks = list(ip_network(self.cidr).subnets(new_prefix=22))[first_block:]
        subnet_ids = []
        for zone, block in zip(ZONES, blocks, strict=False):
            name = f"{tier}-{zone}"
            subnet = aws.ec2.Subnet(
                name, vpc_id=self.vpc.id, cidr_block=str(block), availability_zone=zone, opts=self.opts
            )
            aws.ec2.RouteTableAssociation(name, subnet_id=subnet.id, route_table_id=table.id, opts=self.opts)
            subnet_ids.append(subnet.id)
        return subnet_ids

    def group(self, port, source=None):
        """Return the ID of a security group that admits one port, by default from the account's own VPC."""
        return aws.ec2.SecurityGroup(
            f"port-{port}",
            vpc_id=self.vpc.id,
            ingress=[{"protocol": "tcp", "from_port": port, "to_port": port, "cidr_blocks": [source or self.cidr]}],
            egress=[{"protocol": "-1", "from_port": 0, "to_port": 0, "cidr_blocks": [INTERNET]}],
            opts=self.opts,
        ).id

    def instance(self, subnet_id, group_id, **arguments):
        return aws.ec2.Instance(
            "gpu",
            ami=IMAGE,
            instance_type="g6e.xlarge",
            subnet_id=subnet_id,
            vpc_security_group_ids=[group_id],
            root_block_device={"encrypted": True},
            **arguments,
            opts=self.opts,
        )

    def cluster(self, **endpoint):
        return aws.eks.Cluster(
            "training",
            role_arn=self.service_role("eks").arn,
            vpc_config={"subnet_ids": self.private_subnets, **endpoint},
            access_config={"authentication_mode": "API"},
            encryption_config={"provider": {"key_arn": self.key.arn}, "resources": ["secrets"]},
            opts=self.opts,
        )

    def private_cluster(self):
        return self.cluster(endpoint_private_access=True, endpoint_public_access=False)

    def balancer(self, kind, subnet_ids, port, source=None, *, internal):
        """Return a load balancer with one listener, and the target group that it forwards to."""
        protocol, opts = {"application": "HTTP", "network": "TCP"}[kind], self.opts
        balancer = aws.lb.LoadBalancer(
            "serving",
            load_balancer_type=kind,
            internal=internal,
            subnets=subnet_ids,
            security_groups=[self.group(port, source)],
            opts=opts,
        )
        targets = aws.lb.TargetGroup(
            "serving", vpc_id=self.vpc.id, port=8000, protocol=protocol, target_type="ip", opts=opts
        )
        forward = {"type": "forward", "target_group_arn": targets.arn}
        aws.lb.Listener(
            "serving",
            load_balancer_arn=balancer.arn,
            port=port,
            protocol=protocol,
            default_actions=[forward],
            opts=opts,
        )
        return balancer, targets
