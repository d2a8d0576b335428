"""Elastic addresses, NAT gateways, and the groups that are added to an interface once its instance exists."""

from bulkhead.services.base.import_ids import by_name_tag
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service
from bulkhead.services.vpc_interfaces import free_address

# This stands for an elastic address that was allocated outside the plan. Its range is reserved for benchmarks.
_SOME_PUBLIC_ADDRESS = "198.18.0.1"


def _public_address(plan: Plan, allocation_id: str | None) -> str:
    allocated = plan.find(f"the address {allocation_id}")
    return str(allocated["PublicIp"]) if allocated else _SOME_PUBLIC_ADDRESS


def _make_public(interface: Item, public: str, private: str | None) -> None:
    """Put a public address in front of one of an interface's private ones, which is by default the first."""
    named = (entry for entry in interface["PrivateIpAddresses"] if entry["PrivateIpAddress"] == private)
    next(named, interface)["Association"] = {"PublicIp": public}


def _interface(plan: Plan, interface_id: str | None, instance_id: str) -> Item:
    """Return the interface of this ID, or else the instance's first."""
    return plan.known(interface_id or plan.known(instance_id)["NetworkInterfaces"][0]["NetworkInterfaceId"])


def _elastic_ip(plan: Plan, resource: PlannedResource) -> None:
    address = plan.remember({"PublicIp": resource["publicIp"]}, f"the address {resource.id}")
    # In a state, an address also names the interface of the NAT gateway or the load balancer that uses it.
    if resource["instance"] or resource.inputs.get("networkInterface"):
        interface = _interface(plan, resource["networkInterface"], resource["instance"])
        _make_public(interface, address["PublicIp"], resource["associateWithPrivateIp"])


def _address_association(plan: Plan, resource: PlannedResource) -> None:
    interface = _interface(plan, resource["networkInterfaceId"], resource["instanceId"])
    public = resource["publicIp"] or _public_address(plan, resource["allocationId"])
    _make_public(interface, public, resource["privateIpAddress"])


def _nat_gateway(plan: Plan, resource: PlannedResource) -> None:
    gateway: Item = {"NatGatewayId": resource.id, "Tags": resource.tags}
    if resource["availabilityMode"] == "regional":  # It has no subnet, so a route to it is undecided.
        gateway["VpcId"] = plan.known(resource["vpcId"])["VpcId"]
    else:
        subnet = plan.known(resource["subnetId"])
        address = {"PrivateIp": resource["privateIp"] or free_address(plan, subnet["CidrBlock"], subnet["SubnetId"])}
        if resource["connectivityType"] != "private":
            address["PublicIp"] = _public_address(plan, resource["allocationId"])
        gateway |= {"SubnetId": subnet["SubnetId"], "NatGatewayAddresses": [address]}
    plan.add(resource, "NatGateways", gateway)


def _group_attachment(plan: Plan, resource: PlannedResource) -> None:
    plan.known(resource["networkInterfaceId"])["Groups"].append({"GroupId": resource["securityGroupId"]})


SERVICE = Service(
    "VPC addresses",
    {
        "ec2.Eip": Modelled(
            _elastic_ip,
            id="eipalloc-{digest}",
            arn="ec2:{region}:{account}:elastic-ip/{id}",
            outputs=lambda made: {"allocationId": made["id"]},
            import_id=by_name_tag("describe_addresses", "Addresses", "AllocationId"),
            despite=("networkBorderGroup", "publicIpv4Pool"),  # These only say where the address comes from.
        ),
        "ec2.EipAssociation": Modelled(_address_association, id="eipassoc-{digest}"),
        "ec2.EipDomainName": Harmless("It only sets the name that an address resolves back to."),
        "ec2.NatGateway": Modelled(
            _nat_gateway,
            id="nat-{digest}",
            arn="ec2:{region}:{account}:natgateway/{id}",
            import_id=by_name_tag("describe_nat_gateways", "NatGateways", "NatGatewayId"),
        ),
        "ec2.NatGatewayEipAssociation": Harmless("It adds an address to a NAT gateway, which takes no connection."),
        "ec2.NetworkInterfaceSecurityGroupAttachment": Modelled(_group_attachment),
    },
    after=("VPC interfaces", "EC2"),
    bears_on_the_network=True,
)
