"""AWS's APIs as a host sees them, at a VPC endpoint or on the internet."""

import http.client
import json

from werkzeug.wrappers import Response

from bulkhead.errors import BulkheadError
from bulkhead.estate.network import Endpoint
from bulkhead.sandbox import control
from bulkhead.sandbox.folder import SandboxFolder
from bulkhead.sandbox.http_relay import relay
from bulkhead.sandbox.services.web import HttpRequest

_RESERVED_HEADERS = {"content-length", control.ORIGIN_HEADER.lower(), control.TOKEN_HEADER.lower()}


def forward(sandbox: SandboxFolder, endpoint: Endpoint | None, request: HttpRequest) -> Response:
    """Pass a call on to the sandbox's cloud, and say which way it came.

    The cloud needs that for the endpoint's policy and for conditions on the source. A host cannot set these headers.
    """
    record = sandbox.record()
    origin = {"token": record.token, "address": request.client_address[0]}
    route = {"vpc": endpoint and endpoint.vpc_id, "endpoint": endpoint and endpoint.id}
    headers = {name: value for name, value in request.headers.items() if name.lower() not in _RESERVED_HEADERS}
    headers[control.ORIGIN_HEADER] = json.dumps(origin | route)
    cloud = control.connect(record)
    try:
        return relay(cloud, request.command, request.path, request.body, headers)
    except (OSError, http.client.HTTPException) as error:
        raise BulkheadError(f"the sandbox's cloud does not answer: {error}") from None
