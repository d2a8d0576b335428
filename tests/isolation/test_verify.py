"""Verdicts on estates that Bulkhead did not build, waivers, and what the checker admits that it cannot see."""

from datetime import date

import pytest

from bulkhead.errors import InputError
from bulkhead.isolation.ownership import Ownership
from bulkhead.isolation.verify import verify
from bulkhead.spec import load, owners
from support.labs import SMALLEST
from support.networks import Layout, peered, rule

TWO = {"tenants": [{"name": "red", "vpcs": ["vpc-a"]}, {"name": "blue", "accounts": ["222222222222"]}]}
SHARED = {"tenants": TWO["tenants"][:1], "platform": {"vpcs": ["vpc-b"]}}
SSH = {"from": "tenant", "port": "22", "reason": "Backups"}
TODAY = date(2030, 6, 15)


def report_on(layout, **file):
    return verify(
        layout.estate(), Ownership.of_file(owners.Owners(**{"version": 1, "checks": ["network"]} | file)), TODAY
    )


def rules(layout, **file):
    return {finding.rule for finding in report_on(layout, **file).findings}


def hub(*, through_nat):
    """Two tenants on a transit gateway whose routes join each only to a hub. The hub's own may lead on."""
    layout = (
        Layout()
        .vpc("vpc-a", "10.1.0.0/16")
        .vpc("vpc-b", "10.2.0.0/16", account="222222222222")
        .vpc("vpc-hub", "10.0.0.0/16")
    )
    for name, octet in (("a", 1), ("b", 2)):
        layout.subnet(name, f"vpc-{name}", f"10.{octet}.0.0/24", routes=[("0.0.0.0/0", "tgw-1")]).host(
            f"in-{name}", name, f"10.{octet}.0.9"
        )
        layout.attach(f"attach-{name}", "tgw-1", f"vpc-{name}", "spokes", name)
    layout.subnet(
        "door",
        "vpc-hub",
        "10.0.0.0/24",
        routes=[("0.0.0.0/0", "nat-1"), *([] if through_nat else [("10.0.0.0/8", None)])],
    )
    layout.subnet("out", "vpc-hub", "10.0.1.0/24", routes=[("10.0.0.0/8", "tgw-1")]).nat("nat-1", "out", "10.0.1.5")
    layout.host("monitor", "out", "10.0.1.9").attach("attach-hub", "tgw-1", "vpc-hub", "hub", "door").transit_routes(
        "spokes", ("0.0.0.0/0", "attach-hub")
    )
    return layout.transit_routes("hub", ("10.1.0.0/16", "attach-a"), ("10.2.0.0/16", "attach-b"))


def test_tenants_meet_through_a_hubs_nat_gateway_unless_it_has_a_blackhole():
    assert rules(hub(through_nat=False), **TWO) == set()
    finding = report_on(hub(through_nat=True), **TWO).findings[0]
    assert finding.rule == "tenant-path"
    assert "nat-1" in [step.id for step in finding.evidence]


def test_a_flow_must_be_approved_and_must_work():
    only_ssh = {"client": {"inbound": []}, "server": {"inbound": [rule("10.1.0.0/16", "tcp", 22)]}}
    assert rules(peered(**only_ssh), **SHARED, flows=[SSH]) == set()
    assert rules(peered(**only_ssh), **SHARED) == {"unapproved-flow"}
    assert rules(peered(far={"routes": []}, **only_ssh), **SHARED, flows=[SSH]) == {"flow-broken"}


def test_an_instance_that_forwards_may_send_from_any_address():
    for checks_source, found in ((True, False), (False, True)):
        layout = peered(
            near={"routes": [("10.2.0.0/16", "tgw-1")]},
            client={"SourceDestCheck": checks_source},
            server={"inbound": [rule("10.2.0.0/16")]},
        )
        layout.attach("attach-a", "tgw-1", "vpc-a", "all", "a").attach("attach-b", "tgw-1", "vpc-b", "all", "b")
        layout.transit_routes("all", ("10.2.0.0/16", "attach-b"))
        subjects = [finding.subject for finding in report_on(layout, **TWO).findings if finding.rule == "tenant-path"]
        assert any(subject.startswith("red -> blue") for subject in subjects) == found


def test_a_transit_table_is_unknown_without_its_propagations():
    layout = hub(through_nat=False)
    del layout["TransitGatewayPropagations"]
    assert rules(layout, **TWO) == {"undecided"}


def test_one_account_has_no_place_in_anothers_vpc():
    layout = apart().host("guest", "b", "10.2.0.10", OwnerId="333333333333")
    assert [finding.subject for finding in report_on(layout, **TWO).findings] == ["outside <-> blue shared subnet"]


def apart(*routes):
    layout = peered(near={"routes": routes}, far={"routes": []})
    layout["VpcPeeringConnections"].clear()
    return layout


@pytest.mark.parametrize(
    ("layout", "file", "found"),
    [
        (apart(), TWO, set()),
        (apart(("172.16.0.0/12", "vgw-1")), TWO, set()),
        (apart(("10.0.0.0/8", "vgw-1")), TWO, {"undecided"}),
        (apart(("192.168.0.0/16", "pcx-unread")), TWO, {"undecided"}),
        (apart(), TWO | {"checks": ["network", "iam"]}, {"unread", "unowned"}),
        (apart(), {"tenants": [{"name": "red", "vpcs": ["vpc-gone"]}]}, {"unowned"}),
        (apart(), {"tenants": [{"name": "red", "accounts": ["333333333333"]}]}, {"unowned"}),
    ],
)
def test_what_cannot_be_seen_is_unknown(layout, file, found):
    report = report_on(layout, **file)
    assert ({finding.rule for finding in report.findings}, report.verdict) == (found, "unknown" if found else "holds")


@pytest.mark.parametrize("key", ["NetworkAcls", "SecurityGroups", "RouteTables", "Subnets"])
def test_a_missing_kind_of_response_is_unknown(key):
    layout = apart()
    del layout[key]
    assert report_on(layout, **TWO).verdict == "unknown"


@pytest.mark.parametrize(
    ("change", "verdict", "note"),
    [
        ({}, "holds", None),
        ({"subject": "* <-> red *"}, "holds", None),
        ({"expires": "2030-06-14"}, "violated", "ran out on 2030-06-14"),
        ({"subject": "blue <-> green peering"}, "violated", "matches no finding"),
        ({"rule": "stray-route"}, "violated", "matches no finding"),
    ],
)
def test_a_waiver_holds_for_its_own_finding_until_its_day(change, verdict, note):
    waiver = {"rule": "stray-link", "subject": "blue <-> red peering", "reason": "Migration", "expires": "2030-06-15"}
    report = report_on(peered(near={"routes": []}, far={"routes": []}), **TWO, waivers=[waiver | change])
    assert (report.verdict, len(report.waived)) == (verdict, verdict == "holds")
    assert [note in said for said in report.notes if "waiver" in said] == [True] * bool(note)


@pytest.mark.parametrize(
    ("waiver", "message"),
    [
        ("{rule: stray-lnk, subject: x, reason: y, expires: 2030-01-01}", "did you mean 'stray-link'"),
        ("{rule: unread, subject: x, reason: y, expires: 2030-01-01}", "cannot be waived"),
        ("{rule: open-acl, subject: x, reason: ' ', expires: 2030-01-01}", "reason: it is empty"),
        ("{rule: open-acl, subject: x, reason: y, expires: 01/02/2030}", "is not a day"),
        ("{rule: open-acl, subject: x, reason: y}", "has no 'expires'"),
    ],
)
def test_a_bad_waiver_is_refused_with_its_line(waiver, message):
    with pytest.raises(InputError, match=f"bulkhead.yaml:14: .*{message}"):
        load.loads(f"{SMALLEST}waivers:\n  - {waiver}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tenants: [{name: a, vpcs: [vpc-1]}, {name: b, vpcs: [vpc-1]}]", "vpc-1 is given twice"),
        ("tenants: [{name: a}]", "a owns nothing"),
        ("tenants: [{name: a, acounts: [1]}]", "did you mean 'accounts'"),
        ("tenants: [{name: a, accounts: [12345678901]}]", "12 digits"),
        ("trusted: []", "the owners file has no 'tenants'"),
    ],
)
def test_a_bad_owners_file_is_refused(tmp_path, text, message):
    (tmp_path / "owners.yaml").write_text(f"version: 1\n{text}\n")
    with pytest.raises(InputError, match=rf"owners\.yaml:\d: .*{message}"):
        owners.read(tmp_path / "owners.yaml")
