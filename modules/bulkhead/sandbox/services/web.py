"""A small HTTP server for one connection, which uses TLS if the client starts with a handshake."""

import socket
import ssl
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

from werkzeug.serving import DechunkedInput
from werkzeug.wrappers import Response

from bulkhead.errors import BulkheadError
from bulkhead.sandbox.services.listeners import Handler

MAX_BODY_BYTES = 2**30
_TLS_HANDSHAKE = b"\x16"

Site = Callable[["HttpRequest"], Response]


class HttpRequest(BaseHTTPRequestHandler):
    """One request, with its path and headers exactly as they were sent. AWS signs them, and WSGI would alter them."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any
    body: bytes

    def _answer(self) -> None:
        try:
            self.body = self._read_body()
            response = self.server(self)
        except ValueError as error:
            response, self.close_connection = Response(f"{error}\n", 400), True
        except BulkheadError as error:
            response = Response(f"{error}\n", 503)
        self.close_connection |= "Content-Length" not in response.headers
        self.send_response_only(response.status_code)
        for name, value in response.headers:
            self.send_header(name, value)
        self.end_headers()
        with response:
            self.wfile.writelines(() if self.command == "HEAD" else response.iter_encoded())

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = _answer

    def _read_body(self) -> bytes:
        if "chunked" in self.headers.get("Transfer-Encoding", "").lower():
            body, stream = bytearray(), DechunkedInput(self.rfile)  # type: ignore[arg-type]
            while len(body) <= MAX_BODY_BYTES and (part := stream.read(2**16)):
                body += part
            size = len(body)
        elif 0 <= (size := int(self.headers.get("Content-Length", 0))) <= MAX_BODY_BYTES:
            return self.rfile.read(size)
        if not 0 <= size <= MAX_BODY_BYTES:
            raise ValueError(f"the sandbox takes up to {MAX_BODY_BYTES} bytes in a request")
        return bytes(body)

    def log_message(self, *_: object) -> None:
        pass


def http_handler(site: Site, tls: ssl.SSLContext) -> Handler:
    """Return a handler of connections that answers each request on them with `site`."""

    def serve(connection: socket.socket) -> None:
        secure = connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
        with tls.wrap_socket(connection, server_side=True) if secure else connection as stream:
            HttpRequest(stream, stream.getpeername(), site)  # type: ignore[arg-type]

    return serve
