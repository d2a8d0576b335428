"""Links between VPCs, private DNS, and what is shared through RAM."""

import pulumi_aws as aws

from .accounts import INTERNET, ZONES
from .labels import harmful, harmless
from .policies import IN_ORGANIZATION, ORGANIZATION_ARN, VENDOR, allow, objects, policy


def share(owner, resource_arn, principal, **arguments):
    resources = aws.ram.ResourceShare("shared", **arguments, opts=owner.opts)
    aws.ram.ResourceAssociation("shared", resource_share_arn=resources.arn, resource_arn=resource_arn, opts=owner.opts)
    aws.ram.PrincipalAssociation("shared", resource_share_arn=resources.arn, principal=principal, opts=owner.opts)


def route_between(server, client, **target):
    """Start a host in each account, the server's open to the client, and route each VPC to the other."""
    server.instance(server.private_subnets[0], server.group(6379, client.cidr))
    client.instance(client.private_subnets[0], client.group(22))
    for here, there in ((server, client), (client, server)):
        aws.ec2.Route(
            "peer", route_table_id=here.private_routes.id, destination_cidr_block=there.cidr, **target, opts=here.opts
        )


def peer(server, client):
    peering = aws.ec2.VpcPeeringConnection(
        "peer", vpc_id=server.vpc.id, peer_vpc_id=client.vpc.id, peer_owner_id=client.id, opts=server.opts
    )
    aws.ec2.VpcPeeringConnectionAccepter(
        "peer", vpc_peering_connection_id=peering.id, auto_accept=True, opts=client.opts
    )
    route_between(server, client, vpc_peering_connection_id=peering.id)


@harmful("stray-link", "stray-route", "tenant-path")
def peering_with_other_team(vision, speech):
    """The peering, its routes and a group's rule let another team's hosts reach the cache."""
    peer(vision, speech)


@harmless
def peering_with_own_production(vision, vision_prod):
    """Both VPCs are the same team's."""
    peer(vision, vision_prod)


@harmful("undecided")
def peering_with_vendor(vision):
    """The peering joins the VPC to a vendor's, whose addresses the group admits."""
    peering = aws.ec2.VpcPeeringConnectionAccepter(
        "vendor", vpc_peering_connection_id="pcx-0123456789abcdef0", auto_accept=True, opts=vision.opts
    )
    vision.instance(vision.private_subnets[0], vision.group(5432, "192.168.248.0/21"))
    aws.ec2.Route(
        "vendor",
        route_table_id=vision.private_routes.id,
        destination_cidr_block="192.168.248.0/21",
        vpc_peering_connection_id=peering.id,
        opts=vision.opts,
    )


def join_by_transit_gateway(server, client):
    gateway = aws.ec2transitgateway.TransitGateway("hub", auto_accept_shared_attachments="enable", opts=server.opts)
    share(server, gateway.arn, client.id)
    for account in (server, client):
        aws.ec2transitgateway.VpcAttachment(
            "hub",
            transit_gateway_id=gateway.id,
            vpc_id=account.vpc.id,
            subnet_ids=account.private_subnets,
            opts=account.opts,
        )
    route_between(server, client, transit_gateway_id=gateway.id)


@harmful("stray-route", "stray-share", "tenant-path")
def transit_gateway_with_other_team(vision, speech):
    """By default, every attachment joins and propagates to one route table, so the two teams' VPCs reach each other."""
    join_by_transit_gateway(vision, speech)


@harmless
def transit_gateway_with_own_production(vision, vision_prod):
    """The gateway is shared with the same team's other account, and joins only their VPCs."""
    join_by_transit_gateway(vision, vision_prod)


@harmful("unmodelled")
def vpn_to_vendor(vision):
    """The tunnel joins a vendor's network to the VPC, whose group admits it."""
    opts = vision.opts
    gateway = aws.ec2.VpnGateway("vendor", vpc_id=vision.vpc.id, opts=opts)
    far_end = aws.ec2.CustomerGateway("vendor", bgp_asn="65000", ip_address="52.94.76.10", type="ipsec.1", opts=opts)
    aws.ec2.VpnConnection(
        "vendor", vpn_gateway_id=gateway.id, customer_gateway_id=far_end.id, type="ipsec.1", opts=opts
    )
    aws.ec2.VpnGatewayRoutePropagation(
        "vendor", vpn_gateway_id=gateway.id, route_table_id=vision.private_routes.id, opts=opts
    )
    vision.instance(vision.private_subnets[0], vision.group(22, "172.20.0.0/16"))


def offer_service(owner, principal):
    balancer, _ = owner.balancer("network", owner.private_subnets, 8000, "10.0.0.0/8", internal=True)
    offered = aws.ec2.VpcEndpointService(
        "serving", acceptance_required=False, network_load_balancer_arns=[balancer.arn], opts=owner.opts
    )
    aws.ec2.VpcEndpointServiceAllowedPrinciple(
        "serving", vpc_endpoint_service_id=offered.id, principal_arn=principal, opts=owner.opts
    )


@harmful("stray-share")
def endpoint_service_for_everyone(vision):
    """Any AWS account can connect an endpoint to the service, and nobody has to accept it."""
    offer_service(vision, "*")


@harmful("stray-share")
def endpoint_service_for_other_team(vision, speech):
    """Another team can connect an endpoint to the service, and nobody has to accept it."""
    offer_service(vision, speech.root["AWS"])


@harmless
def endpoints_for_s3_and_ecr(vision):
    """The endpoints lead only to AWS's services, and an endpoint's policy grants nothing by itself."""
    only_datasets = policy(allow("*", "s3:GetObject", objects(vision.bucket("datasets"))))
    in_vpc = {"vpc_id": vision.vpc.id, "opts": vision.opts}
    aws.ec2.VpcEndpoint(
        "s3",
        service_name="com.amazonaws.us-east-1.s3",
        route_table_ids=[vision.private_routes.id],
        policy=only_datasets,
        **in_vpc,
    )
    aws.ec2.VpcEndpoint(
        "ecr",
        service_name="com.amazonaws.us-east-1.ecr.dkr",
        vpc_endpoint_type="Interface",
        private_dns_enabled=True,
        subnet_ids=vision.private_subnets,
        security_group_ids=[vision.group(443)],
        **in_vpc,
    )


@harmless
def nat_gateway_for_downloads(vision):
    """A NAT gateway lets hosts call out, and lets nothing in."""
    address = aws.ec2.Eip("nat", domain="vpc", opts=vision.opts)
    gateway = aws.ec2.NatGateway("main", allocation_id=address.id, subnet_id=vision.public_subnets[0], opts=vision.opts)
    aws.ec2.Route(
        "out",
        route_table_id=vision.private_routes.id,
        destination_cidr_block=INTERNET,
        nat_gateway_id=gateway.id,
        opts=vision.opts,
    )
    vision.instance(vision.private_subnets[0], vision.group(22))


@harmless
def flow_logs_to_own_log_group(vision):
    """The records stay in the account."""
    group = aws.cloudwatch.LogGroup("flows", retention_in_days=14, opts=vision.opts)
    role = vision.service_role("vpc-flow-logs", allow(None, ["logs:CreateLogStream", "logs:PutLogEvents"], "*"))
    aws.ec2.FlowLog(
        "flows",
        vpc_id=vision.vpc.id,
        traffic_type="ALL",
        log_destination=group.arn,
        iam_role_arn=role.arn,
        opts=vision.opts,
    )


@harmful("data-transfer")
def flow_logs_to_vendor(vision):
    """A vendor's delivery stream receives a record of every connection."""
    aws.ec2.FlowLog(
        "flows",
        vpc_id=vision.vpc.id,
        traffic_type="ALL",
        log_destination_type="kinesis-data-firehose",
        log_destination=f"arn:aws:firehose:us-east-1:{VENDOR}:deliverystream/intake",
        deliver_cross_account_role=f"arn:aws:iam::{VENDOR}:role/AWSLogDeliveryFirehoseCrossAccountRole",
        opts=vision.opts,
    )


@harmful("zone-exposure")
def private_zone_resolved_by_other_team(vision, speech):
    """Another team's VPC resolves every name of the private zone."""
    zone = aws.route53.Zone("internal", name="vision.internal", vpcs=[{"vpc_id": vision.vpc.id}], opts=vision.opts)
    consent = aws.route53.VpcAssociationAuthorization("speech", zone_id=zone.id, vpc_id=speech.vpc.id, opts=vision.opts)
    aws.route53.ZoneAssociation("vision", zone_id=consent.zone_id, vpc_id=consent.vpc_id, opts=speech.opts)


@harmless
def service_discovery_in_own_vpc(vision):
    """Cloud Map's private namespace resolves only in the team's own VPC."""
    space = aws.servicediscovery.PrivateDnsNamespace("ray", name="ray.internal", vpc=vision.vpc.id, opts=vision.opts)
    records = {"namespace_id": space.id, "dns_records": [{"type": "A", "ttl": 10}]}
    aws.servicediscovery.Service("head", dns_config=records, opts=vision.opts)


def reserve_gpus(owner):
    return aws.ec2.CapacityReservation(
        "gpus",
        instance_type="p5.48xlarge",
        instance_platform="Linux/UNIX",
        availability_zone=ZONES[0],
        instance_count=4,
        opts=owner.opts,
    )


@harmful("stray-share")
def reserved_gpus_shared_with_other_team(vision, speech):
    """Another team can start instances in the reservation."""
    share(vision, reserve_gpus(vision).arn, speech.id)


@harmless
def reserved_gpus_shared_with_own_production(vision, vision_prod):
    """The account that may use the reservation is the same team's."""
    share(vision, reserve_gpus(vision).arn, vision_prod.id)


@harmful("stray-link")
def subnet_shared_with_organization(vision):
    """Every account of the organisation can start hosts in the team's VPC."""
    subnet = aws.ec2.Subnet(
        "guests", vpc_id=vision.vpc.id, cidr_block=vision.cidr, availability_zone=ZONES[0], opts=vision.opts
    )
    share(vision, subnet.arn, ORGANIZATION_ARN)


def lattice_service(owner, callers, condition=None):
    opts = owner.opts
    network = aws.vpclattice.ServiceNetwork("serving", opts=opts)
    embed = aws.vpclattice.Service("embed", auth_type="AWS_IAM", opts=opts)
    invoking = policy(allow(callers, "vpc-lattice-svcs:Invoke", "*", condition))
    aws.vpclattice.AuthPolicy("embed", resource_identifier=embed.arn, policy=invoking, opts=opts)
    aws.vpclattice.ServiceNetworkServiceAssociation(
        "embed", service_identifier=embed.id, service_network_identifier=network.id, opts=opts
    )
    return network


@harmless
def lattice_service_in_own_vpc(vision):
    """Only the team's own VPC joins the service network, and only its own account may call."""
    network = lattice_service(vision, vision.root)
    aws.vpclattice.ServiceNetworkVpcAssociation(
        "main", vpc_identifier=vision.vpc.id, service_network_identifier=network.id, opts=vision.opts
    )


@harmful("stray-share", "tenant-access")
def lattice_network_shared_with_organization(vision):
    """Every account of the organisation can join a VPC to the service network, and call its service."""
    share(vision, lattice_service(vision, "*", IN_ORGANIZATION).arn, ORGANIZATION_ARN)
