"""The Unix socket on which the supervisor serves commands. `connect.py` is its client.

A request is a few words. The answer is either `connect.GRANTED`, with at most one file descriptor, or the reason for
a refusal.

    from-runner ADDRESS PORT            asks for a TCP connection from the platform's runner.
    from-itself INSTANCE ADDRESS PORT   asks for a TCP connection from a host to itself.
    borrow PLACE                        asks for a network namespace.
    settle                              waits until the network matches the cloud.

A client that only wants to know whether the hosts run connects and sends nothing.
"""

import os
import socket
import socketserver
import threading
from contextlib import suppress
from ipaddress import IPv4Address

from bulkhead.errors import BulkheadError
from bulkhead.estate.network import Interface, InterfaceKind
from bulkhead.sandbox.hosts import connect
from bulkhead.sandbox.hosts.folder import HostsFolder
from bulkhead.sandbox.network.follower import CloudFollower
from bulkhead.sandbox.network.network import RunningNetwork

_CONNECT_TIMEOUT = 3


class _ControlServer(socketserver.ThreadingUnixStreamServer):
    request_queue_size, daemon_threads = socket.SOMAXCONN, True
    folder: HostsFolder
    network: RunningNetwork
    follower: CloudFollower


class _ControlHandler(socketserver.BaseRequestHandler):
    server: _ControlServer

    def handle(self) -> None:
        try:
            self._answer(self.request.recv(4096).decode())
        except (BulkheadError, OSError, OverflowError, ValueError) as error:
            with suppress(OSError):
                self.request.sendall((getattr(error, "strerror", None) or str(error)).encode())

    def _answer(self, request: str) -> None:
        network = self.server.network
        match request.split():
            case ["from-runner", address, port]:
                self._connect(self._runner(), address, port)
            case ["from-itself", instance, address, port]:
                if not (interface := network.interface_of(instance, address)):
                    raise BulkheadError(connect.NOT_RUNNING)
                self._connect(interface, address, port)
            case ["borrow", *_]:
                with network.borrow(request.partition(" ")[2]) as namespace:
                    self._grant(namespace.descriptor)
            case ["settle"]:
                self.server.follower.wait_until_current()
                self._grant()

    def _runner(self) -> Interface:
        platform = self.server.folder.read_record().platform
        for interface in self.server.network.interfaces:
            if interface.kind is InterfaceKind.RUNNER and interface.subnet.vpc.account == platform:
                return interface
        raise BulkheadError("the platform's runner is not running")

    def _connect(self, source: Interface, address: str, port: str) -> None:
        with self.server.network.borrow(source.id) as namespace, namespace.socket() as connection:
            connection.settimeout(_CONNECT_TIMEOUT)
            # Only an address is accepted, because a name would be looked up with this machine's resolver.
            connection.connect((str(IPv4Address(address)), int(port)))
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._grant(connection.fileno())

    def _grant(self, *descriptors: int) -> None:
        socket.send_fds(self.request, [connect.GRANTED], descriptors)


def serve(folder: HostsFolder, network: RunningNetwork, follower: CloudFollower) -> None:
    """Serve the folder's socket in the background."""
    os.chdir(folder.path)  # A socket's path must be short.
    folder.socket.unlink(missing_ok=True)
    server = _ControlServer(folder.socket.name, _ControlHandler)
    server.folder, server.network, server.follower = folder, network, follower
    threading.Thread(target=server.serve_forever, daemon=True).start()
