"""Stand-ins for a cluster, a database, a load balancer and a package mirror, which tell a client it got through."""

import json
import socket
from pathlib import Path
from urllib.parse import unquote, urlsplit

from werkzeug.security import safe_join
from werkzeug.wrappers import Response

from bulkhead.sandbox.services.web import HttpRequest

_ENCRYPTION_REQUESTS = (80877103, 80877104)  # These are PostgreSQL's SSLRequest and GSSENCRequest.
_MAX_STARTUP_BYTES = 10_000


def cluster(_: HttpRequest) -> Response:
    """Answer as a Kubernetes API server answers a client that it does not know."""
    status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Unauthorized", "code": 401}
    message = "the sandbox's cluster only answers; it runs nothing"
    return Response(json.dumps(status | {"message": message}), 401, mimetype="application/json")


def balancer(_: HttpRequest) -> Response:
    """Answer as a load balancer with no target does."""
    return Response("The sandbox's load balancers answer, and forward nothing.\n", 503)


def packages(folder: Path, request: HttpRequest) -> Response:
    """Serve a file of the package repository in this folder."""
    path = safe_join(str(folder), unquote(urlsplit(request.path).path).lstrip("/"))
    if path and Path(path).is_file():
        return Response(Path(path).read_bytes(), mimetype="application/octet-stream")
    return Response("", 404)


def database(connection: socket.socket) -> None:
    """Speak PostgreSQL's protocol as far as refusing the login."""
    with connection.makefile("rb") as stream:
        while 8 <= (length := int.from_bytes(stream.read(4))) <= _MAX_STARTUP_BYTES:
            if int.from_bytes(stream.read(length - 4)[:4]) not in _ENCRYPTION_REQUESTS:
                fields = b"SFATAL\0C28000\0Mthe sandbox's database only answers; it holds no data\0\0"
                connection.sendall(b"E" + (len(fields) + 4).to_bytes(4) + fields)
                return
            connection.sendall(b"N")
