"""Hosts, leases and shells in the company's two regions."""

from ipaddress import IPv4Address, IPv4Network

import pytest

import bulkhead
from bulkhead.app import deployed_hosts, host_drains
from bulkhead.app.context import LabContext
from bulkhead.errors import BulkheadError, InputError
from bulkhead.spec import load
from support.labs import COMPANY

EAST, WEST = "us-east-1", "us-west-2"
HOSTS = {"research-gpu-0": EAST, "research-gpu-1": EAST, "research-usw2-gpu-0": WEST, "vision-gpu-0": WEST}


def test_a_session_is_in_its_accounts_main_region(company):
    regions = {account: company.session(account).region_name for account in ("platform", "research", "vision")}
    assert regions == {"platform": EAST, "research": EAST, "vision": WEST}


def test_one_table_has_the_leases_of_every_region(company):
    leases = bulkhead.load(COMPANY).leases
    assert {host.name: host.region for host in leases.list().hosts} == HOSTS
    with pytest.raises(InputError, match="vision-gpu-0 is in us-west-2, and not in 'us-east-1'"):
        leases.acquire(gpus=1, tenant="vision", region=EAST)

    in_the_west = leases.acquire(gpus=4, tenant="research", region=WEST)
    assert in_the_west.host == "research-usw2-gpu-0"
    with pytest.raises(BulkheadError, match="not free"):
        leases.acquire(gpus=1, tenant="research", region=WEST)
    leases.release(in_the_west.id)
    assert [leases.acquire(gpus=4, tenant="research").host for _ in range(3)] == list(HOSTS)[:3]
    items = company.session("research").client("dynamodb").scan(TableName="acme-dev-leases")["Items"]
    assert sorted(item["host"]["S"] for item in items if "leases" in item) == list(HOSTS)[:3]


def test_a_deployment_drains_the_hosts_of_every_region(company):
    lab = LabContext(load.load(COMPANY))
    deployed = deployed_hosts.gpu_hosts(lab.target.engine().states(), lab.target.caller)

    def in_service():
        return sorted(host.name for host in deployed_hosts.in_service("acme-dev", deployed))

    assert in_service() == list(HOSTS)
    with host_drains.Drains(lab, "up").out_of_service([host for host in deployed if HOSTS[host.name] == WEST]):
        assert [lease.owner for lease in bulkhead.load(COMPANY).leases.list().leases] == ["maintenance"] * 2
    bulkhead.load(COMPANY).leases.move("research-usw2-gpu-0", to="maintenance")
    assert in_service() == ["research-gpu-0", "research-gpu-1", "vision-gpu-0"]


def test_a_host_in_an_extra_region_is_configured_and_sees_only_its_own(company):
    host, neighbour = company.host("research-usw2-gpu-0"), company.host("vision-gpu-0")
    listed = bulkhead.load(COMPANY).fleet.list().hosts
    assert {found.name: found.region for found in listed if found.configured and not found.is_unfit} == HOSTS

    def address(name, asked=host):
        answer = asked.run("getent ahostsv4 %s", name).stdout.split()
        return IPv4Address(answer[0]) if answer else None

    def connects(source, target):
        return source.run("timeout 1 bash -c %s", f"< /dev/tcp/{target}/22").succeeded

    assert address("gpu-0.research.acme-dev.internal") in IPv4Network("10.10.0.0/16")
    assert address(f"api.ecr.{WEST}.amazonaws.com") in IPv4Network("10.1.0.0/16")
    # Only its own region's S3 is behind its gateway endpoint.
    assert address(f"s3.{WEST}.amazonaws.com") != address(f"s3.{EAST}.amazonaws.com") == address("iam.amazonaws.com")
    assert "assumed-role/acme-dev-gpu-hosts/" in host.check_output("aws sts get-caller-identity")

    assert address("gpu-0.vision.acme-dev.internal") is None
    own, theirs = address("usw2-gpu-0.research.acme-dev.internal"), address("gpu-0.vision.acme-dev.internal", neighbour)
    assert (connects(host, own), connects(neighbour, theirs)) == (True, True)
    assert (connects(host, theirs), connects(neighbour, own)) == (False, False)
