"""The client of the supervisor's control socket. As `connect.py SOCKET ADDRESS PORT`, it is ssh's ProxyCommand.

The supervisor connects from the platform's runner, and this program hands that connection to ssh. So nothing is
relayed, and a host's address is never tried on this machine's own network.

ssh runs this file without site-packages, so it imports only the standard library.
"""

import os
import socket
import sys

GRANTED = b"\0"
NOT_RUNNING = "the instance is not running"


class SupervisorError(Exception):
    """The supervisor refused a request, and the message is its reason."""


def connect_unix_socket(path: str) -> socket.socket:
    """Connect to a Unix socket by way of its folder's descriptor, because a socket's own path must be short."""
    folder, _, name = path.rpartition("/")
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(f"/proc/self/fd/{descriptor}/{name}")
        return connection
    finally:
        os.close(descriptor)


def ask(path: str, request: str) -> list[int]:
    """Send one request to the supervisor, and return the file descriptors that it answers with."""
    with connect_unix_socket(path) as supervisor:
        supervisor.sendall(request.encode())
        answer, descriptors, _, _ = socket.recv_fds(supervisor, 4096, 1)
    if answer != GRANTED:
        raise SupervisorError(answer.decode() or "the sandbox's hosts have stopped")
    return descriptors


if __name__ == "__main__":
    socket_path, address, port = sys.argv[1:]
    try:
        granted = ask(socket_path, f"from-runner {address} {port}")
    except SupervisorError as error:
        sys.exit(f"connect to host {address} port {port}: {error}")
    except OSError:
        sys.exit("the sandbox's hosts are not running; start them with `bulkhead fleet up`")
    socket.send_fds(socket.socket(fileno=sys.stdout.fileno()), [b"\0"], granted)
