"""Route 53: private zones, and their association with another account's VPC."""

from collections.abc import Iterator
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult
from moto.core.utils import utcnow
from moto.ec2.models import ec2_backends
from moto.route53 import urls
from moto.route53.exceptions import LastVPCAssociation, NoSuchHostedZone, PublicZoneVPCAssociation
from moto.route53.models import Route53Backend, route53_backends
from moto.route53.responses import Route53

from bulkhead.sandbox.cloud.patching import Method, around, extra, instead, missing

for _path in ("authorizevpcassociation", "deauthorizevpcassociation"):
    urls.url_paths[rf"{{0}}/(?P<api_version>[\d_-]+)/hostedzone/(?P<zone_id>[^/]+)/{_path}/?$"] = Route53.dispatch


@around(Route53)
def create_hosted_zone(original: Method, call: Any) -> Any:
    """Make a zone private if it has a VPC. On AWS, the flag is only reported."""
    if call._get_param("VPC.VPCId"):
        call.params.setdefault("HostedZoneConfig", {})["PrivateZone"] = True
    return original(call)


@missing(Route53)
def create_vpc_association_authorization(call: Any) -> Any:
    zone, vpc = _own_zone(call), call._get_param("VPC")
    extra(zone, "authorized")[vpc["VPCId"]] = dict(vpc)
    return ActionResult({"HostedZoneId": zone.resource_id, "VPC": vpc})


@missing(Route53)
def delete_vpc_association_authorization(call: Any) -> Any:
    vpc_id = call._get_param("VPC.VPCId")
    if not extra(_own_zone(call), "authorized").pop(vpc_id, None):
        raise ServiceException("VPCAssociationAuthorizationNotFound", f"{vpc_id} is not authorized for this zone")
    return EmptyResult()


@missing(Route53)
def list_vpc_association_authorizations(call: Any) -> Any:
    zone = _own_zone(call)
    return ActionResult({"HostedZoneId": zone.resource_id, "VPCs": list(extra(zone, "authorized").values())})


@instead(Route53)
def associate_vpc_with_hosted_zone(call: Any) -> Any:
    (owner, zone), vpc_id = _any_zone(call), call._get_param("VPC.VPCId")
    if not zone.private_zone:
        raise PublicZoneVPCAssociation
    if not _owns_vpc(call) or (owner != call.current_account and vpc_id not in extra(zone, "authorized")):
        raise ServiceException("NotAuthorizedException", f"{vpc_id} may not be associated with {zone.resource_id}")
    if any(_is_associated(other, vpc_id) for _, other in _zones() if other.name == zone.name):
        raise ServiceException("ConflictingDomainExists", f"{vpc_id} already has a zone named {zone.name}")
    zone.add_vpc(vpc_id, call._get_param("VPC.VPCRegion"))
    return _in_sync()


@instead(Route53)
def disassociate_vpc_from_hosted_zone(call: Any) -> Any:
    (owner, zone), vpc_id = _any_zone(call), call._get_param("VPC.VPCId")
    if not _is_associated(zone, vpc_id) or not (owner == call.current_account or _owns_vpc(call)):
        raise ServiceException("VPCAssociationNotFound", f"{vpc_id} is not associated with {zone.resource_id}")
    if len(zone.vpcs) == 1:
        raise LastVPCAssociation
    zone.delete_vpc(vpc_id)
    return _in_sync()


@instead(Route53)
def list_hosted_zones_by_vpc(call: Any) -> Any:
    summaries = [
        {"HostedZoneId": zone.resource_id, "Name": zone.name, "Owner": {"OwningAccount": owner}}
        for owner, zone in _zones()
        if _is_associated(zone, call._get_param("VPCId"))
    ]
    return ActionResult({"HostedZoneSummaries": summaries, "MaxItems": "100"})


@around(Route53Backend)
def change_resource_record_sets(original: Method, backend: Any, zone_id: str, changes: list[dict[str, Any]]) -> None:
    """Forget a deleted record, which moto would otherwise refuse to create again."""

    def key(change: dict[str, Any]) -> tuple[object, ...]:
        record = change["ResourceRecordSet"]
        return record["Name"].rstrip("."), record["Type"], record.get("SetIdentifier")

    last = {key(change): change["Action"] for change in changes}
    original(backend, zone_id, changes)
    journal = backend.get_hosted_zone(zone_id).rr_changes
    journal[:] = [change for change in journal if last.get(key(change)) != "DELETE"]


def _zones() -> Iterator[tuple[str, Any]]:
    for owner, _, backend in route53_backends.iter_backends():
        for zone in backend.zones.values():
            yield owner, zone


def _own_zone(call: Any) -> Any:
    return call.backend.get_hosted_zone(call._get_param("HostedZoneId"))


def _any_zone(call: Any) -> tuple[str, Any]:
    zone_id = call._get_param("HostedZoneId").rpartition("/")[2]
    if found := next((pair for pair in _zones() if pair[1].resource_id == zone_id), None):
        return found
    raise NoSuchHostedZone(zone_id)


def _owns_vpc(call: Any) -> bool:
    return call._get_param("VPC.VPCId") in ec2_backends[call.current_account][call._get_param("VPC.VPCRegion")].vpcs


def _is_associated(zone: Any, vpc_id: str) -> bool:
    return any(vpc["vpc_id"] == vpc_id for vpc in zone.vpcs)


def _in_sync() -> Any:
    return ActionResult({"ChangeInfo": {"Id": "/change/C1", "Status": "INSYNC", "SubmittedAt": utcnow()}})
