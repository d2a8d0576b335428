"""A streaming relay for HTTP, which never holds a whole answer in memory."""

from collections.abc import Mapping
from functools import partial
from http.client import HTTPConnection
from typing import IO

from werkzeug.wrappers import Response

CHUNK_BYTES = 2**20
_HOP_BY_HOP_HEADERS = {"connection", "expect", "transfer-encoding"}


def relay(
    connection: HTTPConnection, method: str, path: str, body: bytes | IO[bytes] | None, headers: Mapping[str, str]
) -> Response:
    """Send a request, and return a response that streams its answer. Closing the response closes the connection."""
    forwarded = {name: headers[name] for name in headers if name.lower() not in _HOP_BY_HOP_HEADERS}
    try:
        connection.request(method, path, body, forwarded)
        answer = connection.getresponse()
    except BaseException:
        connection.close()
        raise
    kept = [(name, value) for name, value in answer.getheaders() if name.lower() not in _HOP_BY_HOP_HEADERS]
    response = Response(iter(partial(answer.read, CHUNK_BYTES), b""), answer.status, kept)
    response.call_on_close(answer.close)
    response.call_on_close(connection.close)
    return response
