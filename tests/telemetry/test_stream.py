"""The stream's promises, on real NATS servers."""

import asyncio
import random
import subprocess
from contextlib import ExitStack, suppress

import pytest
import uvloop

from bulkhead.errors import BulkheadError, InputError
from bulkhead.programs import debian
from bulkhead.telemetry import certificates, nats_server, stream, synthetic
from bulkhead.telemetry.settings import HubSettings, StreamSettings
from support.nats import free_ports

pytestmark = pytest.mark.sandbox


class Servers(ExitStack):
    """NATS servers with the hub's own configuration, each on a loopback address of its own."""

    def __init__(self, folder, count=1, **limits):
        super().__init__()
        port, route_port = free_ports(2)
        urls = tuple(f"tls://127.0.0.{number + 1}:{port}" for number in range(count))
        servers = StreamSettings(servers=urls, replicas=count, route_port=route_port, **limits)
        self.settings, self.processes = HubSettings(lab="test", folder=folder, stream=servers), {}
        certificates.prepare(self.settings)
        for number in range(count):
            self.start(number)

    def start(self, number):
        command = [debian.ensure("nats-server"), "-c", nats_server.write_configuration(self.settings, number)]
        self.processes[number] = subprocess.Popen(command)
        self.callback(self.kill, number)

    def kill(self, number):
        self.processes[number].kill()
        self.processes[number].wait()

    def run(self, scenario):
        async def connected():
            async with asyncio.timeout(120), stream.connect(self.settings) as connection:
                await scenario(connection)

        with self:
            uvloop.run(connected())


@pytest.fixture
def host():
    return synthetic.fleet(1)[0]


async def take(consumer, count):
    deliveries = {}
    while len(deliveries) < count:
        deliveries |= {delivery.sequence: delivery for delivery in await consumer.fetch(count - len(deliveries), 0.2)}
    return list(deliveries.values())


async def finish(consumer, deliveries, left):
    await consumer.acknowledge(deliveries)
    while await consumer.backlog() > left:
        await asyncio.sleep(0.005)


async def trimmed(connection):
    await connection.trim()
    return await connection.state()


def test_a_message_stays_until_both_consumers_have_finished_with_it(tmp_path, host):
    async def scenario(connection):
        for time in range(40):
            await connection.publish_events([host.xid(time)])
        consumers, chance = [connection.consumer(name) for name in stream.CONSUMERS], random.Random(0)
        unfinished = [
            sorted(await take(consumer, 40), key=lambda delivery: delivery.sequence + chance.uniform(0, 6))
            for consumer in consumers
        ]
        firsts = set()
        while all(unfinished):
            needed = min(delivery.sequence for deliveries in unfinished for delivery in deliveries)
            state = await trimmed(connection)
            assert state.oldest == state.first <= needed
            assert list(state.backlogs.values()) == [len(deliveries) for deliveries in unfinished]
            firsts.add(state.first)
            for consumer, deliveries in zip(consumers, unfinished, strict=True):
                await finish(consumer, [deliveries.pop(0)], len(deliveries))
        assert len(firsts) > 5
        assert (await trimmed(connection)).oldest == 40
        assert await consumers[0].fetch(timeout=0.05) == []

    Servers(tmp_path).run(scenario)


def test_a_full_stream_refuses_and_loses_nothing(tmp_path, host):
    async def scenario(connection):
        stored = 0
        with suppress(stream.StreamUnavailableError):
            while stored < 100:
                stored = await connection.publish_events([host.sample(stored)])
        assert 10 < stored < 30
        for name in stream.CONSUMERS:
            with pytest.raises(stream.StreamUnavailableError, match="maximum bytes"):
                await connection.publish_events([host.sample(0)])
            deliveries = await take(consumer := connection.consumer(name), stored)
            assert [delivery.events[0].event_time for delivery in deliveries] == list(range(stored))
            await finish(consumer, deliveries, 0)
            await connection.trim()
        assert await connection.publish_events([host.sample(0)]) == stored + 1

    Servers(tmp_path, max_bytes=40_000).run(scenario)


def test_a_message_comes_again_until_acknowledged_and_a_damaged_one_blocks_nothing(tmp_path, host):
    async def scenario(connection):
        await connection.publish(host.source, b"damaged")
        await connection.publish_events([event := host.xid(1)])
        consumer = connection.consumer("bridge", ack_wait=0.3)

        damaged, good = await take(consumer, 2)
        assert (damaged.events, good.events[0].id, consumer.damaged) == ([], event.id, 1)
        await consumer.acknowledge([damaged])
        assert [delivery.sequence for delivery in await take(consumer, 1)] == [good.sequence]

    Servers(tmp_path).run(scenario)


@pytest.mark.parametrize("count", [1, pytest.param(3, marks=pytest.mark.exhaustive)])
def test_no_confirmed_message_is_lost_when_the_leader_is_killed(tmp_path, host, count, monkeypatch):
    monkeypatch.setattr(stream, "_TRIM_SECONDS", 0.01)
    servers, goal = Servers(tmp_path, count), 300
    confirmed, seen = set(), {name: set() for name in stream.CONSUMERS}

    async def publish(connection):
        while True:
            try:
                await connection.publish_events([event := host.sample(0)])
                confirmed.add(event.id)
            except stream.StreamUnavailableError:
                await asyncio.sleep(0.05)
            if len(confirmed) >= goal:
                return

    async def consume(connection, name):
        consumer = connection.consumer(name, ack_wait=1)
        while len(confirmed) < goal or confirmed - seen[name]:
            deliveries = await consumer.fetch(16, 0.2)
            seen[name].update(event.id for delivery in deliveries for event in delivery.events)
            await consumer.acknowledge(deliveries)

    async def kill_leader(connection):
        leader = int((await connection.jetstream.stream_info(stream.NAME)).cluster.leader[-1]) if count > 1 else 0
        while len(confirmed) < goal // 3:
            await asyncio.sleep(0.001)
        servers.kill(leader)
        while count > 1 and len(confirmed) < 2 * goal // 3:
            await asyncio.sleep(0.01)
        servers.start(leader)

    async def scenario(connection):
        consumers = [consume(connection, name) for name in stream.CONSUMERS]
        async with connection.trimmed():
            await asyncio.gather(kill_leader(connection), publish(connection), *consumers)

    servers.run(scenario)

    assert len(confirmed) == goal
    assert all(confirmed <= ids for ids in seen.values())


def test_a_connection_that_is_closed_for_good_ends_the_program(tmp_path):
    async def scenario(connection):
        assert await connection.consumer("bridge").fetch(timeout=0.05) == []
        await connection.client.close()
        with pytest.raises(BulkheadError, match="start this program again"):
            await connection.consumer("bridge").fetch()

    Servers(tmp_path).run(scenario)


def test_a_server_without_credentials_cannot_be_configured(tmp_path):
    settings = HubSettings(lab="test", folder=tmp_path)

    assert nats_server.configuration(settings)["tls"]["verify"]
    with pytest.raises(InputError, match="tls://"):
        nats_server.configuration(settings.model_copy(update={"stream": StreamSettings(servers=("nats://a:1",))}))
