"""The hub on AWS: what the runner keeps and copies to its hosts, and all of it on sandbox hosts."""

import importlib.metadata
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from bulkhead.app.context import LabContext
from bulkhead.app.telemetry import on_aws
from bulkhead.errors import BulkheadError, InputError
from bulkhead.fleet.instances import Census, Instance, TenantAccounts
from bulkhead.spec import load, telemetry
from bulkhead.telemetry.cloud import configuration, services
from bulkhead.telemetry.cloud.secrets import HubSecrets
from bulkhead.telemetry.revocations import Revocations
from bulkhead.waiting import wait_until
from support.labs import ON_AWS
from support.platform_hosts import PlatformHosts
from support.requirements import require_containers

ACCOUNT, WEBHOOK = "333333333333", "https://pager.example.org/hooks/hunter2"
WITH_HUB = f"{ON_AWS}telemetry: {{archive_days: 30, metrics_days: 3}}\n"


class Runner:
    """The two services that the hub's facet calls, as someone with this role."""

    def __init__(self, role="demo-runner"):
        self.role, self.secrets = role, {}

    def one(self, call, *, absent="", SecretId=None, SecretString=None):
        if call == "sts get_caller_identity":
            return {"Account": ACCOUNT, "Arn": f"arn:aws:sts::{ACCOUNT}:assumed-role/{self.role}/i-1"}
        if call == "secretsmanager put_secret_value":
            self.secrets[SecretId] = SecretString
        return {"SecretString": self.secrets[SecretId]} if SecretId in self.secrets else {}


def opened(text, runner):
    lab = LabContext(load.loads(text))
    vars(lab.target)["caller"] = runner
    return lab


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("BULKHEAD_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder, lab, secrets = tmp_path_factory.mktemp("staged"), load.loads(WITH_HUB).lab, HubSecrets("demo", Runner())
    (webhooks := tmp_path_factory.mktemp("given") / "webhooks").write_text(WEBHOOK)
    secrets.keep_webhooks(webhooks)
    settings = configuration.settings(lab, lab.telemetry, ACCOUNT, ())
    return SimpleNamespace(folder=folder, settings=settings, variables=configuration.stage(settings, secrets, folder))


@pytest.mark.parametrize("method", ["settings", "archive", "authority"])
def test_the_facet_refuses_a_lab_without_the_key_and_anyone_but_the_runner(method):
    with pytest.raises(InputError, match="write `telemetry: true` in it"):
        getattr(opened(ON_AWS, Runner()).target.telemetry, method)()
    with pytest.raises(InputError, match="`bulkhead connect`"):
        getattr(opened(WITH_HUB, Runner("admin")).target.telemetry, method)()


def test_the_runner_makes_one_authority_and_finds_the_archive():
    facet = opened(WITH_HUB, runner := Runner()).target.telemetry
    assert facet.authority() == opened(WITH_HUB, runner).target.telemetry.authority()
    assert facet.archive() == (runner, f"demo-telemetry-{ACCOUNT}-us-east-1")
    with pytest.raises(BulkheadError, match="not running; run `bulkhead telemetry up`"):
        facet.settings()


def test_up_changes_nothing_until_it_is_confirmed(tmp_path):
    with pytest.raises(InputError, match="drains and reboots"):
        on_aws.start(opened(f"{WITH_HUB}repair: true\n", runner := Runner()), webhooks=None, yes=False)
    assert runner.secrets == {}
    assert not (tmp_path / "home").exists()


def test_only_the_first_host_gets_the_authority_and_the_webhooks_and_no_variable_has_a_secret(staged):
    def files_with(text):
        paths = (path for path in staged.folder.glob("hub-*/*/**/*.*") if path.suffix != ".zip")
        return sorted(str(path.relative_to(staged.folder)) for path in paths if text in path.read_text())

    assert files_with("PRIVATE KEY") == [
        "hub-0/state/certificates/authority.pem",
        *(f"{host}/state/certificates/stream.pem" for host in telemetry.HOSTS),
    ]
    assert files_with(WEBHOOK) == ["hub-0/state/alertmanager/alertmanager.yml"]
    assert not re.search("PRIVATE KEY|hunter2", json.dumps(staged.variables))


def test_the_stream_has_three_copies_and_the_labs_retention_applies(staged):
    servers = [json.loads((staged.folder / host / "state/nats/nats.conf").read_text()) for host in telemetry.HOSTS]
    assert staged.settings.stream.replicas == len({server["listen"] for server in servers}) == 3
    assert all(len(server["cluster"]["routes"]) == 3 for server in servers)
    assert staged.settings.archive.retention_days == 30
    assert "retention.time=3d" in staged.variables["hub-0"]["telemetry_services_programs"]["prometheus"]


def test_the_hubs_programs_run_from_the_zip_and_need_only_the_listed_libraries(staged):
    def canonical(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    installed, waiting = set(), list(configuration.LIBRARIES)
    while waiting:
        if (name := canonical(waiting.pop())) not in installed:
            installed.add(name)
            needs = next(iter(importlib.metadata.distributions(name=name)), None)
            waiting += [line for line in (needs and needs.requires) or () if "extra" not in line]
    owners = importlib.metadata.packages_distributions()
    absent = [
        module
        for module, names in owners.items()
        if not installed.intersection(map(canonical, names)) and module not in ("bulkhead", *sys.stdlib_module_names)
    ]
    assert "pulumi" in absent
    programs = ("archiver", "bridge.__main__", "gateway.__main__", "ingest.program")
    imports = "".join(f"import bulkhead.telemetry.{name}; " for name in programs)
    script = f"import sys; sys.modules |= dict.fromkeys({absent}); {imports}print(bulkhead.__file__)"
    archive = str(staged.folder / "hub-0/code/bulkhead.zip")
    origin = subprocess.check_output([sys.executable, "-Pc", script], env={"PYTHONPATH": archive}, text=True)
    assert origin.startswith(archive)


def test_readers_are_revoked_on_request_and_when_their_tenant_leaves():
    secrets = HubSecrets("demo", Runner())
    assert Revocations.model_validate_json(secrets.revocations(["a", "b", "c"])).readers == {}
    secrets.revocations(["a", "b"], revoking=["a"])
    assert sorted(Revocations.model_validate_json(secrets.revocations(["a", "b", "c"])).readers) == ["a", "c"]


def test_a_bad_webhook_in_the_secret_is_named_and_not_quoted(tmp_path):
    secrets = HubSecrets("demo", runner := Runner())
    assert secrets.copy_webhooks(tmp_path) is None
    runner.secrets["demo/platform/telemetry-webhooks"] = f"{WEBHOOK}\npager/hunter2"
    with pytest.raises(InputError, match=r"^the secret demo/platform/telemetry-webhooks:2: this is not a URL[^2]*$"):
        secrets.copy_webhooks(tmp_path)


def test_a_webhook_on_a_port_that_the_hub_cannot_call_is_refused(tmp_path):
    secrets, file = HubSecrets("demo", runner := Runner()), tmp_path / "webhooks"
    file.write_text(f"{WEBHOOK}\nheartbeat https://pager.example.org:8443/hunter2")
    with pytest.raises(InputError, match="webhooks:2: the hub cannot call port 8443"):
        secrets.keep_webhooks(file)
    assert runner.secrets == {}
    file.write_text(file.read_text().replace("8443", "443"))
    secrets.keep_webhooks(file)
    assert secrets.copy_webhooks(tmp_path)


def test_the_follower_enrols_silent_hosts_and_one_tenants_trouble_costs_no_host_its_place(monkeypatch):
    a0, a1, b0 = (
        Instance(f"i-{name}", name, name[:8], "use1-az1", "g6.xlarge", "10.0.0.9", "L4", 1)
        for name in ("tenant-a-gpu-0", "tenant-a-gpu-1", "tenant-b-gpu-0")
    )
    lab, enrolled, told = opened(WITH_HUB, Runner()), [], []
    earlier = SimpleNamespace(hosts=on_aws.agents.expected([a0, b0]))
    vars(lab.target.telemetry).update(settings=lambda: earlier, expect=told.append)
    monkeypatch.setattr(TenantAccounts, "census", lambda _: Census([a1], {"tenant-b": "access is denied"}))
    monkeypatch.setattr(on_aws, "_silent_hosts", lambda _: {a1.name})
    monkeypatch.setattr(on_aws.agents, "install", lambda lab, hosts, only: enrolled.extend(only) or {})

    tried = on_aws.catch_up(lab, {}, 0)
    assert [host.name for host in told[0]] == [a1.name, b0.name]
    tried = on_aws.catch_up(lab, tried, 30)
    assert enrolled == [a1]
    on_aws.catch_up(lab, tried, 301)
    assert enrolled == [a1, a1]


def test_a_units_command_stays_text_and_its_state_is_read():
    assert configuration.unit_commands({"x": ["/a b", '%h$HOME"\n']}) == {"x": r'"/a b" "%%h$$HOME\"\n"'}
    shown = (
        "MainPID=7\nNRestarts=2\nMemoryCurrent=3145728\nId=bulkhead-hub-stream.service\nActiveState=active\n\n"
        "MainPID=0\nNRestarts=9\nMemoryCurrent=[not set]\nId=bulkhead-hub-ingest.service\nActiveState=activating\n"
    )
    found = services.statuses(["stream", "ingest", "bridge"], shown, "hub-0")
    assert [(one.name, one.state, one.pid, one.memory_mib) for one in found] == [
        ("stream@hub-0", "running", 7, 3),
        ("ingest", "failing", None, None),
        ("bridge", "stopped", None, None),
    ]


SMALL = """\
version: 1
name: acme
fleet: {soak_seconds: 2, login: admin}
telemetry: {archive_days: 30}
repair: {settle_seconds: 1}
platform: {cidr: 10.0.0.0/16, domain: gpu.acme.org, shared_services: [sts]}
tenants:
  - name: a
    cidr: 10.10.0.0/16
    cluster: false
    database: false
    load_balancer: false
    gpu_hosts: {count: 1, instance_type: g6.xlarge}
"""


@pytest.mark.sandbox
@pytest.mark.exhaustive
def test_the_runner_builds_the_hub_and_a_hosts_events_reach_the_archive(user, tmp_path, monkeypatch):
    require_containers()
    monkeypatch.setenv("BULKHEAD_HOME", str(user.home))
    (lab := tmp_path / "acme.yaml").write_text(SMALL)
    try:
        user.run("up", "--lab", lab)
        hosts = PlatformHosts(lab, tmp_path)
        hosts.prepare()
        hosts.write_lab(SMALL)
        started = hosts.bulkhead("telemetry", "up", "--yes")
        assert (started["hosts"], started["silent_hosts"], len(started["programs"])) == (1, [], 11)

        again = hosts.bulkhead("telemetry", "up", "--yes")
        assert [program["pid"] for program in again["programs"]] == [program["pid"] for program in started["programs"]]

        def soon(condition):
            return wait_until(condition, timeout=240, interval=5)

        hosts.on("hub-1", "sudo systemctl stop bulkhead-hub-stream")
        hosts.on("a-gpu-0", "sudo sh -c 'systemctl stop bulkhead-telemetry-agent; rm /var/lib/*-agent/host.pem'")
        accepted = hosts.bulkhead("telemetry", "status", status=1)["accepted"]
        assert soon(lambda: "TelemetryProgramDown" in {alert["name"] for alert in hosts.alerts()})
        # The follower enrols the host again, and the other two servers take its events.
        assert soon(lambda: hosts.bulkhead("telemetry", "status", status=1)["accepted"] > accepted)
        assert hosts.on("a-gpu-0", "sudo ls /var/lib/bulkhead-telemetry-agent/host.pem")
        assert soon(lambda: hosts.bulkhead("telemetry", "replay", "--plan")["events"])

        url = hosts.bulkhead("telemetry", "certificate", "a", "reader")["url"]
        for name in ("a.key", "a.crt", "authority.crt"):
            hosts.on("a-gpu-0", f"cat > {name}", hosts.on("runner", f"cat reader/{name}").encode())
        query = f"curl -s --cacert authority.crt --cert a.crt --key a.key {url}/api/v1/label/host/values"
        assert json.loads(hosts.on("a-gpu-0", query))["data"] == ["a-gpu-0"]
        hosts.bulkhead("telemetry", "revoke", "a")
        assert "revoked" in hosts.on("a-gpu-0", query)
        stopped = hosts.bulkhead("telemetry", "down", "--yes")
        assert (stopped["was_running"], stopped["hosts_not_reached"]) == (True, [])
    finally:
        user.run("down", "--yes", "--lab", lab)
