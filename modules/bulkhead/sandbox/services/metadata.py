"""The part of the instance metadata service, version 2, that tells a host who it is and gives it a role's credentials.

It listens at an address in the VPC's own range, which each host's AWS configuration names.
"""

import hmac
import json
from collections.abc import Mapping

from werkzeug.wrappers import Response

from bulkhead.estate.network import Interface
from bulkhead.sandbox import control
from bulkhead.sandbox.folder import SandboxFolder
from bulkhead.sandbox.services.web import HttpRequest

_TOKEN_HEADER = "X-aws-ec2-metadata-token"
_LIFETIME_HEADER = f"{_TOKEN_HEADER}-ttl-seconds"
_ROLES_PATH = "iam/security-credentials"


def answer(sandbox: SandboxFolder, by_address: Mapping[str, Interface], request: HttpRequest) -> Response:
    """Answer the instance at the request's source address. The VPC's router lets no interface forge that address."""
    if not (interface := by_address.get(request.client_address[0])):
        return Response(status=403)
    record, vpc = sandbox.record(), interface.subnet.vpc
    token = hmac.new(record.token.encode(), interface.resource.encode(), "sha256").hexdigest()
    if (request.command, request.path) == ("PUT", "/latest/api/token"):
        lifetime = request.headers.get(_LIFETIME_HEADER, "")
        return Response(token, headers={_LIFETIME_HEADER: lifetime}) if lifetime.isdecimal() else Response(status=400)
    if not hmac.compare_digest(request.headers.get(_TOKEN_HEADER, "").encode(), token.encode()):
        return Response(status=401)
    address = request.client_address[0]
    domain = "ec2.internal" if vpc.region == "us-east-1" else f"{vpc.region}.compute.internal"
    metadata = {
        "instance-id": interface.resource,
        "local-hostname": f"ip-{address.replace('.', '-')}.{domain}",
        "local-ipv4": address,
        "placement/availability-zone": interface.subnet.zone,
        "placement/region": vpc.region,
    }
    path = request.path.removeprefix("/latest/meta-data/").rstrip("/")
    if path.startswith(_ROLES_PATH) and (
        keys := control.instance_credentials(record, vpc.account, vpc.region, interface.resource)
    ):
        role = keys.pop("RoleName")
        metadata |= {_ROLES_PATH: role, f"{_ROLES_PATH}/{role}": json.dumps(keys)}
    return Response(metadata[path]) if path in metadata else Response(status=404)
