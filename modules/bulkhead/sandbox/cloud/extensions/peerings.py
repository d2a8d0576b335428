"""EC2: peerings between accounts that were loaded from disk, and transit attachments listed by their kind."""

from collections.abc import Iterator
from typing import Any

from moto.ec2.models import ec2_backends
from moto.ec2.models.transit_gateway_attachments import TransitGatewayAttachmentBackend
from moto.ec2.models.vpc_peering_connections import VPCPeeringConnectionBackend

from bulkhead.sandbox.cloud.patching import Method, around, instead


def _all_accounts() -> Iterator[Any]:
    """Yield every account's backend. moto knows only those that it constructed, and not those loaded from disk."""
    return (backend for _, _, backend in ec2_backends.iter_backends())


@instead(VPCPeeringConnectionBackend)
def get_vpc_pcx_refs(_: Any) -> Iterator[Any]:
    return _all_accounts()


@instead(TransitGatewayAttachmentBackend)
def _get_peering_attachment_backend_refs(_: Any) -> Iterator[Any]:
    return _all_accounts()


@around(TransitGatewayAttachmentBackend)
def describe_transit_gateway_peering_attachments(original: Method, *args: Any, **kwargs: Any) -> Any:
    return [attachment for attachment in original(*args, **kwargs) if attachment.resource_type == "peering"]


@around(TransitGatewayAttachmentBackend)
def describe_transit_gateway_vpc_attachments(original: Method, *args: Any, **kwargs: Any) -> Any:
    return [attachment for attachment in original(*args, **kwargs) if attachment.resource_type == "vpc"]
