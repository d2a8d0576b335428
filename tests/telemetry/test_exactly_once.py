"""Every acknowledged event is archived exactly once, while each program on its way is killed under load."""

import http.client
import json
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.request import ProxyHandler, build_opener

import pytest

from bulkhead.sandbox import credentials, shell
from bulkhead.telemetry import synthetic
from bulkhead.telemetry.archive.catalogue import DAY_MS
from bulkhead.telemetry.archive.replay import replay
from bulkhead.telemetry.archive.store import open_store
from bulkhead.telemetry.settings import Address, ArchiveSettings, StreamSettings
from bulkhead.waiting import wait_until
from support.archive import archived, new_bucket
from support.ingest import IngestServer
from support.nats import free_ports, nats_servers

PATIENCE = 180


class Load:
    """Hosts that post new, late and repeated events, and that send a batch again until it is acknowledged."""

    def __init__(self, server, hosts):
        self._clients = {host: server.client(host) for host in hosts}
        self.acknowledged, self.repeats, self.retries = [], 0, 0
        self.ending, self.abandoned = threading.Event(), threading.Event()

    def run(self):
        chance, sent = random.Random(0), {host: [] for host in self._clients}
        while not self.ending.wait(0.05):
            host, now = chance.choice(list(sent)), int(time.time() * 1000)
            new = [host.sample(now - offset) for offset in range(4)]
            if chance.random() < 0.1:
                new += [host.sample(now - DAY_MS - chance.randrange(60_000)), host.xid(now - 60_000)]
            old = chance.sample(sent[host], min(len(sent[host]), 2))
            while not self._post(host, new + old):
                self.retries += 1
                if self.abandoned.wait(0.1):
                    return
            sent[host] += new
            self.acknowledged += new
            self.repeats += len(old)

    def _post(self, host, events):
        try:
            answer = self._clients[host].post(events)
        except (OSError, http.client.HTTPException):
            self._clients[host].close()
            return False
        assert answer.status in (200, 429, 503), answer.body
        assert answer.status != 200 or answer.json["accepted"] == len(events), answer.body
        return answer.status == 200


class Archiver:
    """One of several archivers, which differ only in the port of their metrics."""

    def __init__(self, server, environment, name):
        self._server, self._environment, self._path = server, environment, server.path.with_name(f"{name}.json")
        addresses = server.settings.addresses.model_copy(update={"archiver_metrics": Address(port=free_ports(1)[0])})
        server.settings.model_copy(update={"addresses": addresses}).write(self._path)
        self._url = f"{addresses.archiver_metrics.url}/metrics"
        self.start()

    def start(self):
        command = [sys.executable, "-m", "bulkhead.telemetry.archiver", "--settings", self._path]
        self.process = subprocess.Popen(command, env=self._environment)
        self._server.cleanup.callback(self.process.wait)
        self._server.cleanup.callback(self.process.kill)

    def has_archived(self):
        assert self.process.poll() is None
        try:
            return 'outcome="archived"' in get(self._url)
        except OSError:
            return False


def get(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.read().decode()


def clusters(server):
    """Return what a server knows of the stream's replicas, which is nothing while it starts."""
    try:
        report = json.loads(get(f"{server.monitor_url}/jsz?streams=true"))
    except OSError:
        return []
    accounts = report.get("account_details", ())
    return [stream["cluster"] for account in accounts for stream in account.get("stream_detail", ())]


def stream_leader(servers):
    def leads(server):
        return any(cluster.get("leader") == server.log.parent.name for cluster in clusters(server))

    return next(filter(leads, servers), None)


def has_caught_up(server, servers):
    """Ask the stream's leader. A server's own health check can fail for good over a consumer that nobody reads."""
    if (leader := stream_leader(servers)) in (None, server):
        return leader is server
    replicas = [replica for cluster in clusters(leader) for replica in cluster.get("replicas", ())]
    return any(replica["name"] == server.log.parent.name and replica["current"] for replica in replicas)


@pytest.mark.parametrize("rounds", [1, pytest.param(6, marks=pytest.mark.exhaustive)])
def test_every_acknowledged_event_is_archived_once_and_replay_agrees(empty_sandbox, tmp_path, rounds):
    caller, bucket = new_bucket(empty_sandbox)
    record, hosts = empty_sandbox.start(), synthetic.fleet(4)
    aws = shell.aws_variables(empty_sandbox.folder, record, "us-east-1", "", credentials.MANAGEMENT_ACCOUNT_ID)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | aws
    environment["AWS_SESSION_TOKEN"] = record.token
    del environment["AWS_PROFILE"]
    server = IngestServer(tmp_path, hosts, {}, {"bytes_per_second": 2**20})
    with nats_servers(tmp_path, 3) as servers, server.cleanup, ThreadPoolExecutor(1) as thread:
        stream = StreamSettings(servers=tuple(nats.url for nats in servers), replicas=3)
        archive = ArchiveSettings(bucket=bucket, commit_seconds=1)
        server.settings = server.settings.model_copy(update={"stream": stream, "archive": archive})
        server.settings.write(server.path)
        server.start_ingest()
        archivers = [Archiver(server, environment, name) for name in ("first", "second")]
        load = Load(server, hosts)
        posting = thread.submit(load.run)

        def go_on():
            goal = len(load.acknowledged) + 80
            assert wait_until(lambda: posting.done() or len(load.acknowledged) >= goal, timeout=PATIENCE)
            assert not posting.done(), posting.result()

        try:
            for number in range(rounds):
                for archiver in archivers:
                    assert wait_until(archiver.has_archived, timeout=PATIENCE)
                go_on()
                (victim := archivers[number % 2]).process.kill()
                victim.start()
                go_on()
                server.ingest.kill()
                server.ingest.wait()
                server.start_ingest()
                go_on()
                (leader := wait_until(lambda: stream_leader(servers), timeout=PATIENCE)).kill()
                go_on()
                leader.start()
                assert wait_until(partial(has_caught_up, leader, servers), timeout=PATIENCE, interval=0.1)
            load.ending.set()
            posting.result(PATIENCE)
        finally:
            load.ending.set()
            load.abandoned.set()

        expected = sorted(event.key for event in load.acknowledged)
        with open_store(caller, bucket) as store:
            wait_until(lambda: set(archived(store)) >= set(expected), timeout=PATIENCE, interval=1)
            backlog = 'bulkhead_stream_backlog_messages{consumer="archiver"}'
            assert wait_until(lambda: server.metrics().get(backlog) == 0, timeout=PATIENCE, interval=0.5)
            held = server.metrics()["bulkhead_stream_bytes"]
            server.consume(trim=False)  # Once the bridge has finished too, the archivers make room.
            assert wait_until(lambda: server.metrics()["bulkhead_stream_bytes"] < held / 4, timeout=PATIENCE)
            for archiver in archivers:
                archiver.process.terminate()
            assert [archiver.process.wait(PATIENCE) for archiver in archivers] == [0, 0]
            assert archived(store) == expected
            replays = [replay(store, partition, publish=False) for partition in store.partitions()]
    assert load.repeats > 0
    assert load.retries > 0
    assert len({result.date for result in replays}) >= 2
    assert all(result.agrees for result in replays)
    hours = sum(result.live.held_hours + result.live.unheld_hours for result in replays)
    xids = sum(result.live.xids for result in replays)
    assert hours == pytest.approx((len(expected) - xids) * 8 * 10 / 3600, abs=1e-4)
