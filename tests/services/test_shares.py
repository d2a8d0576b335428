"""What one account offers another, through RAM, an endpoint service or VPC Lattice."""

import pytest

from bulkhead.services import lattice, privatelink, ram
from bulkhead.services.base.facts import LatticeAssociation, LatticeAuth, Share, Transfer
from bulkhead.services.base.planned import UNKNOWN
from support.planner import MANAGEMENT, OUTSIDER, PLATFORM, A, B, policy, root

STRAY = {"stray-share"}
ORGANIZATION = f"arn:aws:organizations::{MANAGEMENT}:organization/o-abcdefghij"
INVOKE = "vpc-lattice-svcs:Invoke"


def share(plan, arn, principal, account=PLATFORM):
    made = plan.add("ram.ResourceShare", account=account, name="shared")
    plan.add("ram.ResourceAssociation", account=account, resourceShareArn=made["arn"], resourceArn=arn)
    plan.add("ram.PrincipalAssociation", account=account, resourceShareArn=made["arn"], principal=principal)


@pytest.mark.parametrize(
    ("owner", "resource", "principal", "rules"),
    [
        (PLATFORM, "ec2:transit-gateway/tgw-1", ORGANIZATION, set()),
        (PLATFORM, "ec2:prefix-list/pl-1", A, set()),
        (PLATFORM, "route53resolver:resolver-rule/rslvr-rr-1", ORGANIZATION, set()),
        (PLATFORM, "ec2:capacity-reservation/cr-1", A, set()),
        (PLATFORM, "ec2:transit-gateway/tgw-1", OUTSIDER, STRAY),
        (PLATFORM, "rds:cluster:orders", A, STRAY),
        (B, "ec2:transit-gateway/tgw-1", A, STRAY),
        (B, "ec2:prefix-list/pl-1", PLATFORM, set()),
        (B, "ssm:parameter/keys/api", ORGANIZATION, STRAY),
        (B, "glue:database/sales", f"arn:aws:iam::{A}:role/analyst", STRAY),
        (B, "glue:database/sales", MANAGEMENT, set()),
        (B, "glue:database/sales", UNKNOWN, {"undecided"}),
        (B, "glue:database/sales", "glue.amazonaws.com", {"undecided"}),
        (B, "glue:database/sales", f"arn:aws:organizations::{MANAGEMENT}:ou/o-abcdefghij/ou-1", {"undecided"}),
    ],
)
def test_a_share_is_judged_by_what_it_gives_to_whom(plan, owner, resource, principal, rules):
    service, _, rest = resource.partition(":")
    share(plan, f"arn:aws:{service}:us-east-1:{owner}:{rest}", principal, owner)
    assert plan.rules() == rules


@pytest.mark.parametrize(("is_inside", "rules"), [(True, STRAY), (False, set())])
def test_a_unit_means_the_accounts_under_it(plan, is_inside, rules):
    organization = plan.add("organizations.Organization", account=MANAGEMENT)
    top = organization["roots"][0]["id"]
    unit = plan.add("organizations.OrganizationalUnit", account=MANAGEMENT, name="Tenants", parentId=top)
    plan.add("organizations.Account", account=MANAGEMENT, name="c", parentId=unit.id if is_inside else top)
    share(plan, f"arn:aws:glue:us-east-1:{B}:database/sales", unit["arn"], B)
    assert plan.rules() & STRAY == rules


@pytest.mark.parametrize(("principal", "rules"), [(A, {"stray-link"}), (OUTSIDER, STRAY), (MANAGEMENT, set())])
def test_a_shared_subnet_puts_a_guest_in_the_vpc(plan, principal, rules):
    made, subnet = plan.add("ram.ResourceShare", account=PLATFORM), plan.network(PLATFORM)[1]
    listed = {"resourceShareArn": made["arn"], "resourceArns": [subnet["arn"]], "principals": [principal]}
    plan.add("ram.ResourceShareAssociationsExclusive", account=PLATFORM, **listed)
    assert plan.rules() == rules


@pytest.mark.parametrize("is_inline", [True, False])
@pytest.mark.parametrize(
    ("owner", "principal", "rules"),
    [(B, "*", STRAY), (B, root(A)["AWS"], STRAY), (B, root(B)["AWS"], set()), (PLATFORM, root(A)["AWS"], set())],
)
def test_an_endpoint_service_is_offered_to_its_allowed_principals(plan, is_inline, owner, principal, rules):
    service = plan.add("ec2.VpcEndpointService", account=owner, allowedPrincipals=[principal] * is_inline)
    if not is_inline:
        allowed = {"vpcEndpointServiceId": service.id, "principalArn": principal}
        plan.add("ec2.VpcEndpointServiceAllowedPrinciple", account=owner, **allowed)
    assert plan.rules() == rules


@pytest.mark.parametrize(("user", "rules"), [(A, {"stray-link"}), (B, set())])
def test_an_endpoint_joins_its_vpc_to_the_services(plan, user, rules):
    networks = {account: plan.network(account) for account in (A, B)}
    balancer = plan.add("lb.LoadBalancer", loadBalancerType="network", internal=True, subnets=[networks[B][1].id])
    name = plan.add("ec2.VpcEndpointService", networkLoadBalancerArns=[balancer["arn"]])["serviceName"]
    vpc, private, _ = networks[user]
    endpoint = plan.add("ec2.VpcEndpoint", account=user, vpcId=vpc.id, serviceName=name, vpcEndpointType="Interface")
    plan.add("ec2.VpcEndpointSubnetAssociation", account=user, vpcEndpointId=endpoint.id, subnetId=private.id)
    assert plan.rules() == rules


@pytest.mark.parametrize(("name", "rules"), [("vpce.us-east-1.vpce-svc-01", {"undecided"}), ("us-east-1.sqs", set())])
def test_an_endpoint_to_a_service_of_an_unknown_owner_is_undecided(plan, name, rules):
    vpc, private, _ = plan.network()
    place = {"vpcId": vpc.id, "subnetIds": [private.id], "vpcEndpointType": "Interface"}
    plan.add("ec2.VpcEndpoint", serviceName=f"com.amazonaws.{name}", **place)
    assert plan.rules() == rules


def test_a_gateway_endpoint_takes_a_policy_and_a_rule_can_name_its_prefix_list(plan):
    vpc, document = plan.network()[0], policy("*", "s3:GetObject")
    endpoint = plan.add("ec2.VpcEndpoint", vpcId=vpc.id, serviceName="com.amazonaws.us-east-1.s3")
    plan.add("ec2.VpcEndpointPolicy", vpcEndpointId=endpoint.id, policy=document)
    plan.add("ec2.VpcEndpointRouteTableAssociation", vpcEndpointId=endpoint.id, routeTableId=vpc["mainRouteTableId"])
    group = plan.add(
        "ec2.SecurityGroup", vpcId=vpc.id, egress=[{"protocol": "-1", "prefixListIds": [endpoint["prefixListId"]]}]
    )
    network = plan.estate().network
    read = network.endpoints[endpoint.id]
    assert (read.policy, read.route_tables) == (document, [vpc["mainRouteTableId"]])
    assert network.groups[group.id].outbound[0].addresses


def mesh(plan, *, network_auth="NONE", service_auth="NONE"):
    """Add a service of b's in a service network of the platform's."""
    network = plan.add("vpclattice.ServiceNetwork", account=PLATFORM, name="mesh", authType=network_auth)
    service = plan.add("vpclattice.Service", name="orders", authType=service_auth)
    ends = {"serviceNetworkIdentifier": network["arn"], "serviceIdentifier": service.id}
    plan.add("vpclattice.ServiceNetworkServiceAssociation", **ends)
    return network, service


@pytest.mark.parametrize("way", ["VPC", "share", "resource policy"])
@pytest.mark.parametrize(("client", "rules"), [(A, STRAY), (B, set())])
def test_a_lattice_service_with_no_auth_is_open_to_all_in_its_network(plan, way, client, rules):
    network, _ = mesh(plan)
    if way == "VPC":
        ends = {"serviceNetworkIdentifier": network.id, "vpcIdentifier": plan.network(client)[0].id}
        plan.add("vpclattice.ServiceNetworkVpcAssociation", account=client, **ends)
    elif way == "share":
        share(plan, network["arn"], client)
    else:
        document = policy(root(client), "vpc-lattice:CreateServiceNetworkVpcAssociation")
        plan.add("vpclattice.ResourcePolicy", account=PLATFORM, resourceArn=network["arn"], policy=document)
    assert plan.rules() == rules


@pytest.mark.parametrize("guard", ["network", "service"])
@pytest.mark.parametrize(("who", "rules"), [(root(A), {"tenant-access"}), (root(B), set()), (None, set())])
def test_a_lattice_service_that_asks_for_iam_is_judged_by_the_auth_policy(plan, guard, who, rules):
    network, service = mesh(plan, **{f"{guard}_auth": "AWS_IAM"})
    share(plan, network["arn"], A)
    if who:
        guarded = network if guard == "network" else service
        plan.add("vpclattice.AuthPolicy", resourceIdentifier=guarded["arn"], policy=policy(who, INVOKE))
    assert plan.rules() == rules


def test_no_auth_policy_guards_a_resource_configuration(plan):
    network, _ = mesh(plan, network_auth="AWS_IAM")
    database = plan.add("vpclattice.ResourceConfiguration", name="database")
    ends = {"serviceNetworkIdentifier": network.id, "resourceConfigurationIdentifier": database.id}
    plan.add("vpclattice.ServiceNetworkResourceAssociation", **ends)
    assert plan.rules() == set()
    share(plan, network["arn"], A)
    assert plan.rules() == STRAY


def test_the_plan_and_the_cloud_agree_on_shares(plan, cloud):
    arn, client = f"arn:aws:ec2:us-east-1:{B}:transit-gateway/tgw-01", cloud.client("ram")
    share(plan, arn, A, B)
    client.create_resource_share(name="shared", resourceArns=[arn], principals=[A])
    gone = client.create_resource_share(name="gone", resourceArns=[arn], principals=[OUTSIDER])["resourceShare"]
    client.delete_resource_share(resourceShareArn=gone["resourceShareArn"])
    expected = [(B, Share(arn, A, "the resource share shared"))]
    assert plan.estate().stated(Share) == cloud.read(ram.SERVICE).stated(Share) == expected


def test_the_cloud_shows_an_endpoint_services_principals(cloud):
    client = cloud.client("ec2")
    vpc_id = client.create_vpc(CidrBlock="10.2.0.0/16")["Vpc"]["VpcId"]
    subnet_id = client.create_subnet(VpcId=vpc_id, CidrBlock="10.2.0.0/24")["Subnet"]["SubnetId"]
    balancers = cloud.client("elbv2")
    [balancer] = balancers.create_load_balancer(Name="offered", Type="network", Subnets=[subnet_id])["LoadBalancers"]
    made = client.create_vpc_endpoint_service_configuration(NetworkLoadBalancerArns=[balancer["LoadBalancerArn"]])
    service_id = made["ServiceConfiguration"]["ServiceId"]
    client.modify_vpc_endpoint_service_permissions(ServiceId=service_id, AddAllowedPrincipals=["*"])
    [(_, offered)] = cloud.read(privatelink.SERVICE).stated(Share)
    balancers.delete_load_balancer(LoadBalancerArn=balancer["LoadBalancerArn"])
    assert (offered.arn, offered.principal) == (f"arn:aws:ec2:us-east-1:{B}:vpc-endpoint-service/{service_id}", "*")


def test_the_plan_and_the_cloud_agree_on_lattice(plan, cloud):
    client, document, bucket = cloud.client("vpc-lattice"), policy(root(A), INVOKE), "arn:aws:s3:::lattice-logs"
    network = plan.add("vpclattice.ServiceNetwork", name="mesh", authType="AWS_IAM")
    service = plan.add("vpclattice.Service", name="orders")
    plan.add("vpclattice.AuthPolicy", resourceIdentifier=network.id, policy=document)
    plan.add("vpclattice.AccessLogSubscription", resourceIdentifier=network.id, destinationArn=bucket)
    in_network = {"serviceNetworkIdentifier": network.id}
    plan.add("vpclattice.ServiceNetworkServiceAssociation", serviceIdentifier=service.id, **in_network)
    plan.add("vpclattice.ServiceNetworkVpcAssociation", vpcIdentifier="vpc-0123456789abcdef0", **in_network)
    network_id = client.create_service_network(name="mesh", authType="AWS_IAM")["id"]
    service_id = client.create_service(name="orders", authType="NONE")["id"]
    client.put_auth_policy(resourceIdentifier=network_id, policy=document)
    client.create_access_log_subscription(resourceIdentifier=network_id, destinationArn=bucket)
    in_network = {"serviceNetworkIdentifier": network_id}
    client.create_service_network_service_association(serviceIdentifier=service_id, **in_network)
    client.create_service_network_vpc_association(vpcIdentifier="vpc-0123456789abcdef0", **in_network)

    def summary(estate):
        return (
            sorted((auth.name, auth.uses_iam) for _, auth in estate.stated(LatticeAuth)),
            sorted(link.member_arn.partition("/")[0] for _, link in estate.stated(LatticeAssociation)),
            [[found.document for found in resource.policies] for resource in estate.access.resources.values()],
            estate.stated(Transfer),
        )

    assert summary(plan.estate()) == summary(cloud.read(lattice.SERVICE))
    assert summary(plan.estate())[2] == [[document]]
