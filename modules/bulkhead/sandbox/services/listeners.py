"""Listening sockets in many namespaces, and a thread for each connection."""

import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from bulkhead.sandbox.network.namespaces import NetworkNamespace

Handler = Callable[[socket.socket], object]

_IDLE_TIMEOUT = 60


class ListeningPort(NamedTuple):
    """A TCP port in one place of the network."""

    place: str
    number: int
    address: str = ""
    """An empty address stands for every address of the place."""


class Listeners:
    """The listening sockets of a network, each with the handler of its connections."""

    def __init__(self, borrow: Callable[[str], NetworkNamespace]) -> None:
        self._borrow = borrow
        self._sockets: dict[ListeningPort, socket.socket] = {}
        self._handlers: Mapping[ListeningPort, Handler] = {}

    def apply(self, handlers: Mapping[ListeningPort, Handler]) -> None:
        """Listen on exactly these ports."""
        self._handlers = handlers
        for port in self._sockets.keys() - handlers.keys():
            self._sockets.pop(port).shutdown(socket.SHUT_RDWR)  # This wakes the thread that waits in `accept`.
        for port in handlers.keys() - self._sockets.keys():
            with self._borrow(port.place) as namespace, namespace.entered():
                self._sockets[port] = socket.create_server((port.address, port.number))
            threading.Thread(target=self._accept, args=(port, self._sockets[port]), daemon=True).start()

    def _accept(self, port: ListeningPort, listener: socket.socket) -> None:
        with listener:
            while self._sockets.get(port) is listener:
                with suppress(OSError):
                    threading.Thread(target=self._serve, args=(port, listener.accept()[0]), daemon=True).start()

    def _serve(self, port: ListeningPort, connection: socket.socket) -> None:
        with connection, suppress(OSError):  # A probe hangs up at once.
            connection.settimeout(_IDLE_TIMEOUT)
            if handler := self._handlers.get(port):
                handler(connection)
