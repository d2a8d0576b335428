"""Two servers for a sandbox host's loopback: a `proxy` that tunnels slowly, and a `resolver` that never answers."""

import socket
import sys
import threading
import time
from contextlib import suppress

BYTES_PER_SECOND = 200_000


def copy_slowly(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(16384):
            target.sendall(chunk)
            time.sleep(len(chunk) / BYTES_PER_SECOND)
        target.shutdown(socket.SHUT_WR)


def tunnel(client: socket.socket) -> None:
    with suppress(OSError, IndexError, ValueError), client:
        host, _, port = client.recv(4096).split()[1].decode().rpartition(":")
        with socket.create_connection((host, int(port))) as server:
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy_slowly, args=(client, server), daemon=True).start()
            copy_slowly(server, client)


def proxy() -> None:
    with socket.create_server(("127.0.0.1", 3128)) as listener:
        while True:
            threading.Thread(target=tunnel, args=(listener.accept()[0],), daemon=True).start()


def resolver() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.2", 53))
        while True:
            silent.recv(512)


if __name__ == "__main__":
    {"proxy": proxy, "resolver": resolver}[sys.argv[1]]()
