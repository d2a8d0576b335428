"""Changes to the network. Each docstring is its row in docs/reference/faults.md."""

from support.changes import AUDIT, PLATFORM, A, B, caught_by, harmless
from support.estate import RANGES

EVERY_LAYER = ("tenant-path", "stray-link", "stray-route", "open-acl", "open-group")


@caught_by(*EVERY_LAYER)
def every_layer_opened(cloud):
    """A peers with B, with routes, ACL rules and SSH to B's hosts"""
    cloud.open_way()
    cloud.admit(B, "gpu-hosts", 22, RANGES[A])


@caught_by(*EVERY_LAYER)
def one_way_udp(cloud):
    """The same for one UDP port, with no way back"""
    cloud.open_way(back=False)
    cloud.admit(B, "gpu-hosts", 5353, RANGES[A], protocol="udp")


@caught_by(*EVERY_LAYER)
def one_address_to_the_database(cloud):
    """The same from one unused address to B's database, which has no listed interface"""
    cloud.open_way(ports=(5432, 5432))
    cloud.admit(B, "database", 5432, "10.10.7.7/32")


@caught_by(*EVERY_LAYER)
def by_group_reference(cloud):
    """The same, where B's cluster admits a group of A's and no range"""
    cloud.open_way()
    pairs = [{"GroupId": cloud.group(A, "cluster-nodes"), "UserId": cloud.account(A)}]
    cloud.admit(B, "cluster-api", 443, UserIdGroupPairs=pairs)


@caught_by(*EVERY_LAYER)
def into_an_empty_subnet(cloud):
    """The same into a new subnet of B's that holds nothing, by an unused group"""
    cloud.route(A, "10.20.200.0/24", VpcPeeringConnectionId=cloud.peer(A, B))
    cloud.acl_rule(A, "10.20.200.0/24", egress=True)
    cloud.new_subnet(B, "10.20.200.0/24")
    cloud.acl_rule(B, RANGES[A], tier="default")
    cloud.new_group(B, "spare")
    cloud.admit(B, "spare", 22, RANGES[A])


@caught_by("tenant-path", "stray-link", "unapproved-flow")
def privatelink(cloud):
    """B offers an NLB as an endpoint service, and A connects to it"""
    balancer = cloud.balancer(B, "inside", cloud.subnets(B), 443, Type="network", Scheme="internal")
    service = cloud.aws(B).create_vpc_endpoint_service_configuration(NetworkLoadBalancerArns=[balancer])
    cloud.aws(A).create_vpc_endpoint(
        VpcId=cloud.vpc(A),
        VpcEndpointType="Interface",
        ServiceName=service["ServiceConfiguration"]["ServiceName"],
        SubnetIds=cloud.subnets(A),
        SecurityGroupIds=[cloud.group(A, "gpu-hosts")],
    )


@caught_by("stray-share", "unapproved-flow")
def endpoint_service_offered(cloud):
    """B offers an NLB as an endpoint service, and allows A to connect"""
    balancer = cloud.balancer(B, "inside", cloud.subnets(B), 443, Type="network", Scheme="internal")
    service = cloud.aws(B).create_vpc_endpoint_service_configuration(NetworkLoadBalancerArns=[balancer])
    cloud.aws(B).modify_vpc_endpoint_service_permissions(
        ServiceId=service["ServiceConfiguration"]["ServiceId"], AddAllowedPrincipals=[cloud.root(A)["AWS"]]
    )


@caught_by("stray-link")
def bare_peering(cloud):
    """A peers with B, with no route"""
    cloud.peer(A, B)


@caught_by("stray-link")
def peering_from_a_second_vpc(cloud):
    """A makes a second VPC and peers that with B"""
    cloud.peer(A, B, vpc=cloud.aws(A).create_vpc(CidrBlock="192.168.0.0/24")["Vpc"]["VpcId"])


@caught_by("unapproved-flow")
def proxy_among_the_endpoints(cloud):
    """The platform starts a host in the endpoints' group, which every tenant reaches"""
    cloud.launch(PLATFORM, cloud.subnets(PLATFORM)[0], "endpoints")


@caught_by("stray-link")
def peering_with_the_audit_account(cloud):
    """The audit account peers with A"""
    cloud.peer(AUDIT, A, vpc=cloud.aws(AUDIT).create_vpc(CidrBlock="192.168.0.0/24")["Vpc"]["VpcId"])


@caught_by("stray-link")
def transit_gateway(cloud):
    """A attaches its VPC to a transit gateway"""
    gateway = cloud.aws(A).create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
    cloud.aws(A).create_transit_gateway_vpc_attachment(
        TransitGatewayId=gateway, VpcId=cloud.vpc(A), SubnetIds=cloud.subnets(A)
    )


@caught_by("stray-route", "stray-link")
def routed_but_filtered(cloud):
    """A peers with B and routes to it, and the ACLs still deny"""
    cloud.route(A, RANGES[B], VpcPeeringConnectionId=cloud.peer(A, B))


@caught_by("stray-route")
def route_through_the_platform(cloud):
    """A routes B's range to its peering with the platform"""
    cloud.route(A, RANGES[B], VpcPeeringConnectionId=cloud.outputs[A]["peering_id"])


@caught_by("stray-route")
def supernet_in_the_main_table(cloud):
    """A routes 10.0.0.0/8 to that peering in its unused main table"""
    [main] = (table for table in cloud.own(A, "describe_route_tables", "RouteTables") if "'Main': True" in str(table))
    peering = cloud.outputs[A]["peering_id"]
    cloud.aws(A).create_route(
        RouteTableId=main["RouteTableId"], DestinationCidrBlock="10.0.0.0/8", VpcPeeringConnectionId=peering
    )


@caught_by("open-acl")
def acl_admits_a_tenant(cloud):
    """B's ACL admits one port from one address of A's"""
    cloud.acl_rule(B, "10.10.0.4/32", ports=(29500, 29500))


@caught_by("open-acl")
def acl_loses_its_denial(cloud):
    """A's ACL loses its outbound denial of 10.0.0.0/8"""
    cloud.aws(A).delete_network_acl_entry(NetworkAclId=cloud.acl(A), RuleNumber=30000, Egress=True)


@caught_by("open-acl")
def acl_admits_more_from_the_platform(cloud):
    """A's ACL admits port 80 from the platform"""
    cloud.acl_rule(A, RANGES[PLATFORM], ports=(80, 80))


@caught_by("open-acl")
def nat_subnet_admits_tenants(cloud):
    """The platform's public subnets admit everything from the tenants"""
    cloud.acl_rule(PLATFORM, "10.0.0.0/8", tier="public")


@caught_by("open-group")
def group_open_to_the_world(cloud):
    """A's hosts admit SSH from 0.0.0.0/0"""
    cloud.admit(A, "gpu-hosts", 22, "0.0.0.0/0")


@caught_by("open-group")
def group_open_over_ipv6(cloud):
    """A's hosts admit SSH from ::/0"""
    cloud.admit(A, "gpu-hosts", 22, Ipv6Ranges=[{"CidrIpv6": "::/0"}])


@caught_by("open-group")
def group_admits_a_prefix_list(cloud):
    """B's hosts admit a prefix list that holds A's range"""
    made = cloud.aws(B).create_managed_prefix_list(
        PrefixListName="friends", MaxEntries=2, AddressFamily="IPv4", Entries=[{"Cidr": RANGES[A]}]
    )
    cloud.admit(B, "gpu-hosts", 22, PrefixListIds=[{"PrefixListId": made["PrefixList"]["PrefixListId"]}])


@caught_by("unapproved-flow", "open-group")
def high_port_through_the_reply_rule(cloud):
    """A's database admits the platform, through the ACL's rule for replies"""
    cloud.admit(A, "database", 5432, RANGES[PLATFORM])


@caught_by("unapproved-flow", "open-group")
def approved_port_on_the_wrong_service(cloud):
    """The platform's Kubernetes API admits tenants on 443, the port approved for endpoints"""
    cloud.admit(PLATFORM, "cluster-api", 443, "10.0.0.0/8")


@caught_by("unapproved-flow")
def hosts_join_another_group(cloud):
    """A host of A's also gets the cluster API's group, and so port 443 from the platform"""
    groups = [cloud.group(A, name) for name in ("gpu-hosts", "cluster-api")]
    cloud.aws(A).modify_instance_attribute(InstanceId=cloud.host(A), Groups=groups)


@caught_by("unapproved-flow")
def balancer_with_no_group(cloud):
    """An NLB with no group in the platform forwards port 2222 to the runner"""
    cloud.balancer(PLATFORM, "jump", cloud.subnets(PLATFORM), 2222, Type="network", Scheme="internal")


@caught_by("internet-exposure", "open-group", "public-address", "unapproved-flow")
def public_host(cloud):
    """A starts a host in a public subnet, with an elastic address and port 8888 open"""
    cloud.new_group(A, "notebook")
    cloud.admit(A, "notebook", 8888, "0.0.0.0/0")
    cloud.give_address(A, cloud.launch(A, cloud.subnets(A, "public")[0], "notebook"))


@caught_by("internet-exposure")
def default_vpc_opened(cloud):
    """B's empty default VPC gets a gateway, and its default group admits one outside address"""
    ec2 = cloud.aws(B)
    [vpc] = (candidate["VpcId"] for candidate in ec2.describe_vpcs()["Vpcs"] if candidate["IsDefault"])
    ec2.attach_internet_gateway(
        InternetGatewayId=ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"], VpcId=vpc
    )
    [group] = ec2.describe_security_groups(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["SecurityGroups"]
    ec2.authorize_security_group_ingress(
        GroupId=group["GroupId"], IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="203.0.113.9/32"
    )


@caught_by("internet-exposure", "public-address")
def public_nlb(cloud):
    """A puts a public NLB in front of a host's SSH port"""
    cloud.balancer(A, "ssh", cloud.subnets(A, "public"), 2222, Type="network", Scheme="internet-facing")


@caught_by("internet-exposure")
def public_kubernetes_api(cloud):
    """B's cluster gets a public endpoint"""
    cloud.aws(B, "eks").update_cluster_config(
        name="sandbox-tenant-b", resourcesVpcConfig={"endpointPublicAccess": True}
    )


@caught_by("public-address")
def public_database(cloud):
    """A's database is made publicly accessible"""
    cloud.aws(A, "rds").modify_db_instance(DBInstanceIdentifier="sandbox-tenant-a", PubliclyAccessible=True)


@caught_by("public-address")
def private_subnet_routed_to_the_gateway(cloud):
    """A private subnet of A's sends 0.0.0.0/0 to the internet gateway"""
    cloud.aws(A).replace_route(
        RouteTableId=cloud.tables(A)[0], DestinationCidrBlock="0.0.0.0/0", GatewayId=cloud.gateway(A)
    )


@caught_by("flow-broken")
def return_route_deleted(cloud):
    """One zone of A's loses its route to the platform"""
    cloud.aws(A).delete_route(RouteTableId=cloud.tables(A)[1], DestinationCidrBlock=RANGES[PLATFORM])


@caught_by("flow-broken")
def longer_prefix_to_the_wrong_peering(cloud):
    """The platform routes one host of A's to B's peering"""
    address = cloud.outputs[A]["gpu_hosts"]["gpu-2"]["address"]
    cloud.route(PLATFORM, f"{address}/32", VpcPeeringConnectionId=cloud.outputs[B]["peering_id"])


@caught_by("flow-broken")
def peering_deleted(cloud):
    """B's peering is deleted"""
    cloud.aws(PLATFORM).delete_vpc_peering_connection(VpcPeeringConnectionId=cloud.outputs[B]["peering_id"])


@caught_by("flow-broken")
def some_replies_denied(cloud):
    """A's ACL denies replies to a hundred of the ephemeral ports"""
    cloud.acl_rule(A, RANGES[PLATFORM], egress=True, ports=(50000, 50099), action="deny")


@caught_by("flow-broken")
def endpoints_closed(cloud):
    """The endpoints' group stops admitting 10.0.0.0/8"""
    group = cloud.group(PLATFORM, "endpoints")
    cloud.aws(PLATFORM).revoke_security_group_ingress(
        GroupId=group, IpProtocol="tcp", FromPort=443, ToPort=443, CidrIp="10.0.0.0/8"
    )


@harmless
def tags(cloud):
    """A renames a host, with markup in the name"""
    cloud.aws(A).create_tags(Resources=[cloud.host(A)], Tags=[{"Key": "Name", "Value": "<b>tenant-b</b>"}])


@harmless
def rule_within_the_vpc(cloud):
    """A's nodes admit a port from A's own range"""
    cloud.admit(A, "cluster-nodes", 9400, RANGES[A])


@harmless
def another_host(cloud):
    """A starts one more host in its hosts' group"""
    cloud.launch(A, cloud.subnets(A)[0], "gpu-hosts")


@harmless
def stopped_host(cloud):
    """B stops a host"""
    cloud.aws(B).stop_instances(InstanceIds=[cloud.host(B)])


@harmless
def empty_subnet(cloud):
    """B adds a subnet"""
    cloud.new_subnet(B, "10.20.210.0/24")


@harmless
def shadowed_acl_rule(cloud):
    """B's ACL allows A in a rule that comes after the denial"""
    cloud.acl_rule(B, RANGES[A], number=30500)


@harmless
def stricter_acl(cloud):
    """A's ACL denies an outside range"""
    cloud.acl_rule(A, "203.0.113.0/24", action="deny", number=60)


@harmless
def request_never_accepted(cloud):
    """A asks B for a peering, and B does not accept"""
    cloud.peer(A, B, accept=False)


@harmless
def own_second_vpc(cloud):
    """B peers with a second VPC of its own"""
    vpc = cloud.aws(B).create_vpc(CidrBlock="192.168.7.0/24")["Vpc"]["VpcId"]
    cloud.route(B, "192.168.7.0/24", VpcPeeringConnectionId=cloud.peer(B, B, vpc=vpc))


@harmless
def alb_in_service(cloud):
    """A's ALB group admits the internet, and a second ALB listens with it"""
    cloud.admit(A, "load-balancer", 8443, "0.0.0.0/0")
    cloud.balancer(
        A,
        "web",
        cloud.subnets(A, "public"),
        8443,
        SecurityGroups=[cloud.group(A, "load-balancer")],
        Scheme="internet-facing",
    )
