"""The JetStream stream that carries accepted batches from ingest to the bridge and the archiver.

A message stays until every consumer has acknowledged it. A full stream refuses new messages, and the agents spool them,
so its size never costs an acknowledged event.

`Stream.trim` deletes the finished messages one by one, as both of NATS 2.9.10's own ways to do that lose others.
With retention by interest, a cluster's consumers skip some. After a purge, it forgets which were not acknowledged.

A batch for which the stream has no room is still shown to the bridge, outside the stream. So alerts do not depend on
the archive.
"""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError

from bulkhead.errors import BulkheadError
from bulkhead.telemetry.events import BadEventError, Event, Source, decode_message, encode_line, encode_message
from bulkhead.telemetry.publisher import Publisher
from bulkhead.telemetry.settings import HubSettings

NAME = "telemetry"
ConsumerName = Literal["bridge", "archiver"]
CONSUMERS: tuple[ConsumerName, ...] = ("bridge", "archiver")
REQUEST_SECONDS = 5.0
_OVERFLOW = "overflow"
_MAX_OVERFLOW_BYTES = 16 * 2**20
_RETRY_SECONDS = 0.25
_AWAY_NANOSECONDS = 15 * 10**9
_MAX_UNACKNOWLEDGED = 100_000
_TRIM_SECONDS = 1
_DELETIONS_AT_ONCE = 64
_FAILURES = (nats.errors.Error, TimeoutError)

_log = logging.getLogger(__name__)


class StreamUnavailableError(BulkheadError):
    """The stream did not confirm a request, which may or may not have taken effect. It is safe to repeat."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(f"The stream is unavailable ({str(cause) or 'no answer'}); try again shortly")


@dataclass(frozen=True)
class Delivery:
    """One message, which comes again until it is acknowledged. A damaged one has no events."""

    sequence: int
    events: Sequence[Event]
    pending: int
    """How many messages were waiting behind this one."""
    message: Msg


@dataclass(frozen=True)
class StreamState:
    """The sequence numbers that are still needed, the stream's size, and the messages that each consumer needs."""

    oldest: int
    """The stream still has the messages from this one on. Those before `first` are finished."""
    first: int
    last: int
    bytes: int
    backlogs: Mapping[ConsumerName, int]
    replicas_away: int
    """The stream's leader has not heard from this many of the other servers lately."""


@asynccontextmanager
async def connect(settings: HubSettings) -> AsyncIterator["Stream"]:
    """Wait for a server, and yield the stream, which is made if it is missing. The connection outlives any server."""

    async def report(error: Exception) -> None:
        _log.warning("NATS: %s", str(error) or type(error).__name__)

    options: dict[str, Any] = {}
    if settings.stream.servers[0].startswith("tls://"):
        options["tls"] = ssl.create_default_context(cafile=settings.stream_credential)
        options["tls"].load_cert_chain(settings.stream_credential)
    client = Client()
    try:
        await client.connect(
            list(settings.stream.servers),
            error_cb=report,
            max_reconnect_attempts=-1,
            reconnect_time_wait=_RETRY_SECONDS,  # type: ignore[arg-type]  # It is only given to asyncio.sleep.
            ping_interval=5,
            **options,
        )
        await (publisher := Publisher(client)).listen()
        stream = Stream(client, publisher, settings)
        while True:
            try:
                await stream.ensure()
                break
            except StreamUnavailableError as error:
                _log.warning("%s", error)
                await asyncio.sleep(_RETRY_SECONDS)
        yield stream
    finally:
        with suppress(OSError, *_FAILURES):
            await client.close()


class Stream:
    """A connection to the stream."""

    def __init__(self, client: Client, publisher: Publisher, settings: HubSettings) -> None:
        self.client = client
        self.jetstream = client.jetstream(timeout=REQUEST_SECONDS)
        self._settings, self._publisher = settings.stream, publisher

    def require_open(self) -> None:
        """End the program if the client has given up, as it does after some errors from a server."""
        if self.client.is_closed:
            raise BulkheadError(f"NATS closed the connection ({self.client.last_error}); start this program again")

    async def ensure(self) -> None:
        """Make the stream and its consumers, or bring the stream's limits in line with the settings."""
        self.require_open()
        config = api.StreamConfig(
            name=NAME,
            subjects=[f"{NAME}.*.*"],
            storage=api.StorageType.FILE,
            retention=api.RetentionPolicy.LIMITS,
            discard=api.DiscardPolicy.NEW,
            max_bytes=self._settings.max_bytes,
            max_age=self._settings.max_age_seconds,
            num_replicas=self._settings.replicas,
        )
        try:
            try:
                found = (await self.jetstream.stream_info(NAME)).config
            except NotFoundError:
                found = (await self.jetstream.add_stream(config)).config
            if _limits(found) != _limits(config):
                await self.jetstream.update_stream(config)
            for name in CONSUMERS:
                try:
                    await self.jetstream.consumer_info(NAME, name)
                except NotFoundError:
                    await self.jetstream.add_consumer(NAME, _consumer_config(name, 30))
        except _FAILURES as error:
            raise StreamUnavailableError(error) from None

    async def publish(self, source: Source, message: bytes) -> int:
        """Store a message, and return its sequence number once a majority of the replicas have it."""
        try:
            if not self.client.is_connected:
                raise nats.errors.NoServersError
            return await self._publisher.publish(subject(source), message, REQUEST_SECONDS)
        except _FAILURES as error:
            raise StreamUnavailableError(error) from None

    async def pass_on(self, message: bytes) -> None:
        """Send the bridge a message that was not stored. It may be lost, and its host will send it again anyway."""
        if self.client.is_connected:
            with suppress(*_FAILURES):
                await self.client.publish(_OVERFLOW, message)

    async def overflow(self) -> "Overflow":
        """Begin to collect the messages that are passed on."""
        return Overflow(await self.client.subscribe(_OVERFLOW, pending_bytes_limit=_MAX_OVERFLOW_BYTES))

    async def publish_events(self, events: Sequence[Event]) -> int:
        """Store events of one host as one message, with the ingest time of the first."""
        source, ingest_time = events[0].source, events[0].ingest_time
        return await self.publish(source, encode_message(source, ingest_time, [encode_line(event) for event in events]))

    async def state(self) -> StreamState:
        try:
            consumers = {name: await self.jetstream.consumer_info(NAME, name) for name in CONSUMERS}
            stream = await self.jetstream.stream_info(NAME)
        except _FAILURES as error:
            raise StreamUnavailableError(error) from None
        finished = min(info.ack_floor.stream_seq if info.ack_floor else 0 for info in consumers.values())
        backlogs = {name: _backlog(info) for name, info in consumers.items()}
        state, peers = stream.state, (stream.cluster and stream.cluster.replicas) or ()
        away = sum(bool(peer.offline) or (peer.active or 0) > _AWAY_NANOSECONDS for peer in peers)
        first = max(state.first_seq, finished + 1)
        return StreamState(max(state.first_seq, 1), first, state.last_seq, state.bytes, backlogs, away)

    async def trim(self) -> None:
        """Delete the messages that every consumer has finished with. The newest stays, so the store is never empty."""

        async def delete(sequence: int) -> None:
            # nats-py's own method has the server overwrite the message. An answer that it is gone already is as good.
            request = b'{"seq": %d, "no_erase": true}' % sequence
            await self.client.request(f"$JS.API.STREAM.MSG.DELETE.{NAME}", request, REQUEST_SECONDS)

        state = await self.state()
        finished = range(state.oldest, min(state.first, state.last))
        try:
            for start in range(0, len(finished), _DELETIONS_AT_ONCE):
                await asyncio.gather(*map(delete, finished[start : start + _DELETIONS_AT_ONCE]))
        except _FAILURES as error:
            raise StreamUnavailableError(error) from None

    @asynccontextmanager
    async def trimmed(self) -> AsyncIterator[None]:
        """Keep trimming the stream while the block runs."""

        async def keep_trimming() -> None:
            while True:
                with suppress(StreamUnavailableError):  # The consumers report an outage.
                    await self.trim()
                await asyncio.sleep(_TRIM_SECONDS)

        task = asyncio.create_task(keep_trimming())
        try:
            yield
        finally:
            task.cancel()

    def consumer(self, name: ConsumerName, *, ack_wait: float = 30) -> "Consumer":
        """Return a durable consumer. A message comes again if it is not acknowledged within `ack_wait` seconds."""
        return Consumer(self, _consumer_config(name, ack_wait))


class Consumer:
    """A reader that gets every message at least once, and that carries on where it was after a restart."""

    def __init__(self, stream: Stream, config: api.ConsumerConfig) -> None:
        self._stream, self._config = stream, config
        self._subscription: JetStreamContext.PullSubscription | None = None
        self.damaged = 0
        """How many messages could not be decoded."""

    async def fetch(self, limit: int = 256, timeout: float = 1.0) -> list[Delivery]:
        """Return up to `limit` messages. There are none if nothing came in time, or if the stream is unavailable."""
        self._stream.require_open()
        try:
            if self._subscription is None:
                await self._stream.jetstream.add_consumer(NAME, self._config)
                self._subscription = await self._stream.jetstream.pull_subscribe_bind(self._config.durable_name, NAME)
            messages = await self._subscription.fetch(limit, timeout)
        except TimeoutError:
            return []
        except nats.errors.Error as error:
            _log.warning("%s", StreamUnavailableError(error))
            await asyncio.sleep(min(timeout, _RETRY_SECONDS))
            return []
        return [self._delivery(message) for message in messages]

    async def acknowledge(self, deliveries: Iterable[Delivery]) -> None:
        """Say that messages are dealt with. If that does not reach the server, they come again."""
        with suppress(*_FAILURES):
            for delivery in deliveries:
                await delivery.message.ack()
            await self._stream.client.flush(int(REQUEST_SECONDS))

    async def backlog(self) -> int:
        """Return how many messages are not yet acknowledged."""
        try:
            info = await self._stream.jetstream.consumer_info(NAME, str(self._config.durable_name))
        except _FAILURES as error:
            raise StreamUnavailableError(error) from None
        return _backlog(info)

    def _delivery(self, message: Msg) -> Delivery:
        metadata = message.metadata
        try:
            events = decode_message(message.data)
        except BadEventError as error:
            _log.error("Message %d of the stream is damaged, and is skipped: %s", metadata.sequence.stream, error)
            self.damaged += 1
            events = []
        return Delivery(metadata.sequence.stream, events, metadata.num_pending, message)


class Overflow:
    """The messages that ingest has passed on without storing them."""

    def __init__(self, subscription: Subscription) -> None:
        self._subscription = subscription

    async def waiting(self) -> AsyncIterator[list[Event]]:
        """Yield the events of each message that has come by now."""
        for _ in range(self._subscription.pending_msgs):
            with suppress(BadEventError, *_FAILURES):
                yield decode_message((await self._subscription.next_msg()).data)


def subject(source: Source) -> str:
    # In a subject, a dot ends a token.
    return f"{NAME}.{source.tenant}.{source.host.replace('.', '_')}"


def _backlog(info: api.ConsumerInfo) -> int:
    return (info.num_pending or 0) + (info.num_ack_pending or 0)


def _limits(config: api.StreamConfig) -> tuple[object, ...]:
    return config.max_bytes, config.max_age, config.num_replicas


def _consumer_config(name: ConsumerName, ack_wait: float) -> api.ConsumerConfig:
    return api.ConsumerConfig(
        durable_name=name, ack_policy=api.AckPolicy.EXPLICIT, ack_wait=ack_wait, max_ack_pending=_MAX_UNACKNOWLEDGED
    )
