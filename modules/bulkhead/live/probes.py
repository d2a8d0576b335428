"""Real packets, and what becomes of each. Nothing here knows what the checker expects."""

import errno
import itertools
import resource
import secrets
import selectors
import socket
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from bulkhead.estate.network import ICMP, TCP, UDP
from bulkhead.estate.ranges import format_address

ANSWERED, ARRIVES, BLOCKED = "answered", "arrives with no reply", "blocked"

SocketOpener = Callable[[str, int, int], socket.socket]
"""A function that opens a socket, given a place in the network, a socket type and a protocol."""

Receivers = Mapping[int, Sequence[tuple[str, int]]]
"""For each destination address, the places where a packet to it can arrive, with the address that it has there."""

_ECHO_REQUEST, _ECHO_REPLY = 8, 0
PING = 256 * _ECHO_REQUEST
"""The estate writes an ICMP type and code as one port number, and this is that of an echo request."""

_MAX_BATCH = 2500
_OPEN_FILES_PER_PROBE = 4  # A probe has its own socket, and a datagram also one in each place where it can arrive.
_QUIET_SECONDS = 0.2  # The kernel carries a packet the whole way at once, so this is ample.
# With these errors, the sender's own routes or firewall stopped the packet.
_BLOCKED_AT_SENDER = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EINVAL, errno.EPERM)
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_ping_ids = itertools.count(secrets.randbelow(2**16))  # The kernel tracks a ping by its ID, so each needs its own.


@dataclass(frozen=True, slots=True)
class Probe:
    """One packet to send from a place in the network."""

    place: str
    source: int
    destination: int
    protocol: int
    port: int = PING
    source_port: int = 0


def send(probes: Sequence[Probe], opener: SocketOpener, receivers: Receivers) -> dict[Probe, str]:
    """Send the probes, and return `ANSWERED`, `ARRIVES` or `BLOCKED` for each.

    A probe that needs a port which is in use is left out. Each batch ends with a wait for late replies, so batches are
    as large as the limit on open files allows.
    """
    size = min(_MAX_BATCH, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // _OPEN_FILES_PER_PROBE)
    observed: dict[Probe, str] = {}
    for start in range(0, len(probes), size):
        with ExitStack() as stack:
            observed |= _ProbeBatch(opener, receivers, stack).send(probes[start : start + size])
    return observed


class _ProbeBatch:
    """Probes that are in flight together.

    A refused TCP connection counts as answered, because the refusal has come all the way back. A datagram carries a
    token, so it is also seen to arrive when its reply is blocked.
    """

    def __init__(self, opener: SocketOpener, receivers: Receivers, stack: ExitStack) -> None:
        self._opener, self._receivers, self._stack = opener, receivers, stack
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._observed: dict[Probe, str] = {}
        self._by_token: dict[bytes, Probe] = {}
        self._udp_listeners: set[tuple[str, int, int]] = set()
        self._ping_sockets: dict[tuple[str, int], socket.socket] = {}

    def send(self, probes: Sequence[Probe]) -> dict[Probe, str]:
        senders = {TCP: self._connect, UDP: self._send_datagram, ICMP: self._send_ping}
        for probe in probes:
            try:
                self._observed[probe] = BLOCKED
                senders[probe.protocol](probe)
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    del self._observed[probe]
                elif error.errno not in _BLOCKED_AT_SENDER:
                    raise
            self._handle_events(0)
        self._handle_events(_QUIET_SECONDS)
        return self._observed

    def _handle_events(self, quiet_seconds: float) -> None:
        """Call the handler of each socket that is ready, until none has been ready for this long."""
        while ready := self._selector.select(quiet_seconds):
            for key, _ in ready:
                with suppress(OSError):
                    key.data()

    def _bind(self, place: str, address: int, port: int, kind: int, protocol: int = 0) -> socket.socket:
        bound = self._stack.enter_context(self._opener(place, kind, protocol))
        bound.setblocking(False)
        bound.bind((format_address(address), port))
        return bound

    def _connect(self, probe: Probe) -> None:
        def on_result() -> None:
            self._selector.unregister(client)
            self._observed[probe] = _tcp_result(client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
            client.close()

        client = self._bind(probe.place, probe.source, probe.source_port, socket.SOCK_STREAM)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        if (error := client.connect_ex((format_address(probe.destination), probe.port))) == errno.EINPROGRESS:
            self._selector.register(client, selectors.EVENT_WRITE, on_result)
        else:
            self._observed[probe] = _tcp_result(error)

    def _send_datagram(self, probe: Probe) -> None:
        for place, address in self._receivers.get(probe.destination, ()):
            if (key := (place, address, probe.port)) not in self._udp_listeners:
                listener = self._bind(*key, socket.SOCK_DGRAM)
                self._selector.register(listener, selectors.EVENT_READ, partial(self._echo_datagram, listener))
                self._udp_listeners.add(key)
        client = self._bind(probe.place, probe.source, probe.source_port, socket.SOCK_DGRAM)
        client.connect(
            (format_address(probe.destination), probe.port)
        )  # A connected socket takes a reply from nowhere else.
        self._selector.register(client, selectors.EVENT_READ, lambda: self._observe(client.recv(64), ANSWERED))
        client.send(self._new_token(probe))

    def _echo_datagram(self, listener: socket.socket) -> None:
        token, sender = listener.recvfrom(64)
        if self._observe(token, ARRIVES):
            listener.sendto(token, sender)

    def _send_ping(self, probe: Probe) -> None:
        if not (raw := self._ping_sockets.get(key := (probe.place, probe.source))):
            raw = self._ping_sockets[key] = self._bind(*key, 0, socket.SOCK_RAW, ICMP)
            self._selector.register(raw, selectors.EVENT_READ, partial(self._read_ping_reply, raw))
        message = bytes([_ECHO_REQUEST, 0, 0, 0]) + self._new_token(probe)
        raw.sendto(message[:2] + _checksum(message) + message[4:], (format_address(probe.destination), 0))

    def _read_ping_reply(self, raw: socket.socket) -> None:
        packet, (sender, _) = raw.recvfrom(256)
        message = packet[4 * (packet[0] & 15) :]  # This skips the IP header.
        probe = self._by_token.get(message[4:])
        if message[0] == _ECHO_REPLY and probe and sender == format_address(probe.destination):
            self._observed[probe] = ANSWERED

    def _new_token(self, probe: Probe) -> bytes:
        """Return the payload that identifies a probe. In a ping, its first two bytes are the ping's ID."""
        token = (next(_ping_ids) % 2**16).to_bytes(2) + secrets.token_bytes(10)
        self._by_token[token] = probe
        return token

    def _observe(self, token: bytes, result: str) -> bool:
        """Record the result of the probe with this token, and return whether there is such a probe."""
        if probe := self._by_token.get(token):
            self._observed[probe] = result
        return bool(probe)


def _tcp_result(error: int) -> str:
    return ANSWERED if error in (0, errno.ECONNREFUSED, errno.ECONNRESET) else BLOCKED


def _checksum(message: bytes) -> bytes:
    """Return the Internet checksum of a message with an even length."""
    return (0xFFFF - int.from_bytes(message) % 0xFFFF).to_bytes(2)
