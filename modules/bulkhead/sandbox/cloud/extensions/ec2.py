"""EC2: instances, NAT gateways, ACLs and launch templates that report what they were given, and clean up."""

from typing import Any

from moto.core.exceptions import ServiceException
from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.models.instances import Instance, InstanceBackend
from moto.ec2.models.launch_templates import LaunchTemplate, LaunchTemplateBackend
from moto.ec2.models.nat_gateways import NatGateway, NatGatewayBackend
from moto.ec2.models.network_acls import NetworkAclBackend
from moto.ec2.models.vpcs import VPCBackend
from moto.ec2.responses.instances import InstanceResponse

from bulkhead.sandbox.cloud.patching import Method, around

# Clients take an association, even an empty one, for a public address.
_association = NetworkInterface.association.fget
NetworkInterface.association = property(lambda interface: _association(interface) or None)

# Without it, the provider reads neither a gateway's subnet nor its addresses.
NatGateway.availability_mode = "zonal"

# moto keeps a copy of a template's first tags, and reports that for ever.
LaunchTemplate.tags = property(lambda template: template.get_tags(), lambda *_: None)


@around(NetworkAclBackend)
def create_network_acl(original: Method, backend: Any, *args: Any, **kwargs: Any) -> Any:
    """End every ACL with a rule that denies the rest."""
    acl = original(backend, *args, **kwargs)
    for egress in () if acl.network_acl_entries else (False, True):
        backend.create_network_acl_entry(acl.id, 32767, "-1", "deny", egress, "0.0.0.0/0", *[None] * 5)
    return acl


@around(NetworkAclBackend)
def delete_network_acl_entry(original: Method, backend: Any, acl_id: str, number: int, egress: bool) -> Any:
    try:
        return original(backend, acl_id, number, egress)
    except StopIteration:
        raise ServiceException("InvalidNetworkAclEntry.NotFound", f"{acl_id} has no rule {number}") from None


@around(VPCBackend)
def delete_vpc(original: Method, backend: Any, vpc_id: str) -> Any:
    """Delete a VPC's default ACL with it."""
    vpc = original(backend, vpc_id)
    for acl in list(backend.network_acls.values()):
        if acl.vpc_id == vpc_id:
            del backend.network_acls[acl.id]
    return vpc


@around(InstanceResponse)
def _parse_block_device_mapping(original: Method, call: Any) -> Any:
    """Give a root volume the size of its image, if it asks for none."""
    for mapping in call._get_param("BlockDeviceMappings", []):
        if mapping.get("DeviceName") in ("/dev/sda1", "/dev/xvda") and "Ebs" in mapping:
            mapping["Ebs"].setdefault("VolumeSize", 8)
    return original(call)


@around(Instance)
def prep_nics(original: Method, instance: Any, given: list[dict[str, Any]], **options: Any) -> None:
    """Give an instance the groups of its first interface, and delete the interfaces made for it when it ends."""
    original(instance, given, **options)
    asked = {int(nic["DeviceIndex"]): nic for nic in given}
    for index, interface in instance.nics.items():
        if "NetworkInterfaceId" not in asked.get(index, {}):
            interface.delete_on_termination = asked.get(index, {}).get("DeleteOnTermination", True)
    if 0 in instance.nics and not instance.security_groups:
        instance.security_groups = list(instance.nics[0]._group_set)


@around(InstanceBackend)
def modify_instance_security_groups(original: Method, backend: Any, instance_id: str, group_ids: list[str]) -> Any:
    instance = original(backend, instance_id, group_ids)
    instance.nics[0]._group_set = list(instance.security_groups)
    return instance


@around(InstanceBackend)
def modify_instance_attribute(original: Method, backend: Any, instance_id: str, key: str, value: Any) -> Any:
    """Store emptied user data as None, which moto would otherwise report as the text b''."""
    return original(backend, instance_id, key, (value or None) if key == "user_data" else value)


def _give_to_service(interface: Any, kind: str, groups: list[Any]) -> None:
    """Correct a service's interface, to which moto gives the default group and an address outside its subnet."""
    interface.private_ip_address = interface.subnet.get_available_subnet_ip(interface)
    interface.private_ip_addresses = [{"Primary": True, "PrivateIpAddress": interface.private_ip_address}]
    interface.interface_type, interface.status, interface.requester_managed = kind, "in-use", True
    interface._group_set = groups


@around(NatGateway, "__init__")
def _within_its_subnet(original: Method, gateway: Any, *args: Any, **kwargs: Any) -> None:
    original(gateway, *args, **kwargs)
    _give_to_service(gateway._eni, "nat_gateway", [])
    gateway.private_ip = gateway._eni.private_ip_address


@around(VPCBackend)
def create_vpc_endpoint(original: Method, backend: Any, *args: Any, **kwargs: Any) -> Any:
    endpoint = original(backend, *args, **kwargs)
    for interface_id in endpoint.network_interface_ids or ():
        _give_to_service(backend.enis[interface_id], "vpc_endpoint", [])
    return endpoint


@around(NatGatewayBackend)
def delete_nat_gateway(original: Method, backend: Any, nat_gateway_id: str) -> Any:
    gateway = original(backend, nat_gateway_id)
    for address in backend.addresses:
        if address.eni is gateway._eni:
            backend.disassociate_address(association_id=address.association_id)
    backend.enis.pop(gateway._eni.id, None)
    return gateway


@around(LaunchTemplateBackend)
def create_launch_template(original: Method, backend: Any, name: str, description: str, data: Any, tags: Any) -> Any:
    """Keep the template's own tags out of those that it gives to what it launches."""
    if "TagSpecifications" in data:
        data["TagSpecifications"] = [
            specification
            for specification in data["TagSpecifications"]
            if specification["ResourceType"] != "launch-template"
        ]
    return original(backend, name, description, data, tags)
