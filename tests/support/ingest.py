"""A real ingest server with a real NATS server behind it, on loopback, and clients with certificates."""

import asyncio
import http.client
import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from bulkhead.programs import debian
from bulkhead.telemetry import certificates, nats_server, stream, tls
from bulkhead.telemetry.certificates import Identity
from bulkhead.telemetry.events import encode_batch
from bulkhead.telemetry.settings import Address, Addresses, HubSettings, IngestSettings, StreamSettings
from bulkhead.waiting import wait_until
from support.nats import free_ports


@dataclass(frozen=True)
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Client(http.client.HTTPSConnection):
    def post(self, body, path="/v1/events", **headers):
        """Post bytes, or a list of events."""
        body = encode_batch(body) if isinstance(body, list) else body
        self.request("POST", path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        return self.answer()

    def answer(self):
        response = self.getresponse()
        return Answer(response.status, response.headers, response.read())


class IngestServer:
    def __init__(self, folder, hosts, stream_settings, limits):
        nats, ingest, metrics = free_ports(3)
        self.path = folder / "settings.json"
        self.settings = HubSettings(
            lab="test",
            folder=folder,
            addresses=Addresses(ingest=Address(port=ingest), ingest_metrics=Address(port=metrics)),
            stream=StreamSettings(servers=(f"tls://127.0.0.1:{nats}",), **stream_settings),
            ingest=IngestSettings(**limits),
            tenants=tuple(sorted({host.source.tenant for host in hosts})),
            hosts=tuple(host.expected for host in hosts),
        )
        self.settings.write(self.path)
        self.authority = certificates.prepare(self.settings)
        self.cleanup = ExitStack()

    def start_nats(self):
        self.nats = self._start(
            "nats", debian.ensure("nats-server"), "-c", nats_server.write_configuration(self.settings)
        )

    def start_ingest(self):
        self.ingest = self._start("ingest", sys.executable, "-m", "bulkhead.telemetry.ingest", "--settings", self.path)
        assert wait_until(lambda: self.metrics() or self.ingest.poll() is not None, timeout=60)
        assert self.ingest.poll() is None, self.log()

    def log(self):
        return (self.settings.folder / "ingest.log").read_text()

    def expect(self, hosts):
        self.settings.model_copy(update={"hosts": tuple(hosts)}).write(self.path)

    def client(self, who):
        """Return a client for a synthetic host, an identity, or the PEM of a key and a certificate."""
        if hasattr(who, "source"):
            who = Identity.host(who.source.tenant, who.source.host, who.source.instance_id)
        path = self.settings.folder / "client.pem"
        path.write_bytes(who if isinstance(who, bytes) else self.authority.issue(who))
        context = tls.client_context(self.authority.certificate, path)
        client = Client("127.0.0.1", self.settings.addresses.ingest.port, context=context, timeout=30)
        self.cleanup.callback(client.close)
        return client

    def metrics(self):
        """Return each series by its line's name and labels. There are none while ingest is not listening."""
        connection = http.client.HTTPConnection("127.0.0.1", self.settings.addresses.ingest_metrics.port, timeout=30)
        with suppress(ConnectionError):
            connection.request("GET", "/metrics", headers={"Connection": "close"})
            lines = connection.getresponse().read().decode().splitlines()
            return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}
        return {}

    def consume(self, *, trim=True):
        """Return the events that are new on the stream, and finish with them as both consumers would."""

        async def read():
            async with stream.connect(self.settings) as connection:
                for name in stream.CONSUMERS:
                    consumer, events = connection.consumer(name), []
                    while await consumer.backlog():
                        deliveries = await consumer.fetch(timeout=0.05)
                        events += [event for delivery in deliveries for event in delivery.events]
                        await consumer.acknowledge(deliveries)
                if trim:
                    await connection.trim()
                return events

        return asyncio.run(read())

    def _start(self, name, *command):
        with (self.settings.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process


@contextmanager
def ingest_server(folder, hosts, stream_settings=None, **limits):
    """Yield a ready server that expects these synthetic hosts."""
    server = IngestServer(folder, hosts, stream_settings or {}, limits)
    with server.cleanup:
        server.start_nats()
        server.start_ingest()
        yield server
