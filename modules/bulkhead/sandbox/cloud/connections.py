"""HTTP connections that stay open between calls, as AWS's do."""

from moto.moto_server.werkzeug_app import MotoRequestHandler
from werkzeug.test import run_wsgi_app

from bulkhead.sandbox.cloud.registry.requests import is_for_the_registry


class KeepAliveHandler(MotoRequestHandler):  # type: ignore[misc]
    """Serves many calls on one connection. Werkzeug's own handler costs each call a connection and a thread."""

    # Send an answer in one piece: Go's AWS library can drop a connection once it has the headers, and the engine does
    # not retry KMS.
    wbufsize = -1
    disable_nagle_algorithm = True

    def handle_expect_100(self) -> bool:
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def run_wsgi(self) -> None:
        """Answer one request. One that may be streamed is left to Werkzeug, which then closes the connection."""
        environ = self.make_environ()
        if self.command in ("CONNECT", "HEAD") or "Transfer-Encoding" in self.headers or is_for_the_registry(environ):
            super().run_wsgi()
            return
        chunks, status, headers = run_wsgi_app(self.server.app, environ, buffered=True)
        body = b"".join(chunks)
        code, _, reason = status.partition(" ")
        self.send_response(int(code), reason)
        for name, value in headers:
            self.send_header(name, value)
        if headers.get("Content-Length") != str(len(body)):  # The client then learns where it ends from the closing.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
