"""Distribution, on a Unix socket that only the sandbox's owner can reach. It starts when it is first needed."""

import json
import os
import socket
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import IO

from werkzeug.wrappers import Response

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.files import write_atomically
from bulkhead.sandbox import distribution
from bulkhead.sandbox.hosts.connect import connect_unix_socket
from bulkhead.sandbox.http_relay import CHUNK_BYTES, relay
from bulkhead.waiting import wait_until

_SOCKET = "registry.sock"
_START_SECONDS = 20
# This script ends Distribution, in a process group of its own, when this process ends in any way.
_UNTIL_THE_PIPE_CLOSES = 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$1" serve config.yml'


class BlobStore:
    """The Distribution process that holds the registry's bytes."""

    def __init__(self, folder: Path, secret: str) -> None:
        self._folder, self._secret, self._starting = folder, secret, threading.Lock()
        self._server: subprocess.Popen[bytes] | None = None

    def ask(self, method: str, path: str, body: bytes | IO[bytes] | None, headers: Mapping[str, str]) -> Response:
        """Relay one request to Distribution, and return its answer as a stream."""
        connection = HTTPConnection("registry.invalid", blocksize=CHUNK_BYTES)
        connection.auto_open, connection.sock = 0, self._connect()
        return relay(connection, method, path, body, headers)

    def _connect(self) -> socket.socket:
        with self._starting:
            if self._server and (connection := self._try_to_connect()):
                return connection
            server = self._server = self._start()
            ended_or_connected = wait_until(
                lambda: server.poll() is not None or self._try_to_connect(), timeout=_START_SECONDS, interval=0.02
            )
        if isinstance(ended_or_connected, socket.socket):
            return ended_or_connected
        raise BulkheadError(f"{distribution.PACKAGE} did not start; see {self._folder / 'log'}")

    def _try_to_connect(self) -> socket.socket | None:
        with suppress(OSError):
            return connect_unix_socket(str(self._folder / _SOCKET))
        return None

    def _start(self) -> subprocess.Popen[bytes]:
        if not (program := distribution.find()):
            raise BulkheadError(f"the sandbox lacks {distribution.PACKAGE}; `bulkhead artifact list` fetches it")
        if self._server:
            self._server.communicate()
        settings = {
            "version": "0.1",
            "log": {"level": "error", "accesslog": {"disabled": True}},
            "storage": {"filesystem": {"rootdirectory": "storage"}},
            "http": {"net": "unix", "addr": _SOCKET, "secret": self._secret, "relativeurls": True},
        }
        write_atomically(self._folder / "config.yml", json.dumps(settings))
        (self._folder / _SOCKET).unlink(missing_ok=True)
        with (self._folder / "log").open("wb") as log:
            return processes.start(
                ["sh", "-c", _UNTIL_THE_PIPE_CLOSES, "sh", program],
                environment={name: value for name, value in os.environ.items() if not name.startswith("REGISTRY_")},
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
