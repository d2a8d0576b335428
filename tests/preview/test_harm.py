"""What a change does to what is deployed, on the bundled lab with one resource changed."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from bulkhead.preview import denials, engine_steps, harm
from bulkhead.preview.compare import compare
from bulkhead.report.review import resources
from bulkhead.services.base.planned import UNKNOWN
from bulkhead.spec.model import Waiver
from support.planner import Planner

HOST = "tenant-b/ec2.Instance/gpu-3"


def last(planned, kind):
    return [resource for resource in planned if resource.type == kind][-1]


def changed(planned, kind, **inputs):
    """The operations of a change to the last resource of a type, or with no inputs of its deletion."""
    victim = last(planned, kind)
    edited = [replace(victim, inputs=victim.inputs | inputs)] if inputs else []
    return compare(planned, [new for resource in planned for new in (edited if resource is victim else [resource])])


def judged(bundled, planned, operations, **allowed):
    findings, _ = harm.judge(operations, planned, bundled.lab.waivers, harm.AllowedHarm(**allowed), date(2030, 1, 1))
    return [(finding.rule, finding.subject) for finding in findings]


@pytest.mark.parametrize("inputs", [{}, {"subnetId": "subnet-new"}, {"associatePublicIpAddress": True}])
def test_deleting_or_replacing_a_host_loses_data_until_that_host_is_named(bundled, planned, inputs):
    operations = changed(planned, "ec2.Instance", **inputs)
    assert judged(bundled, planned, operations) == [("data-loss", HOST)]
    assert judged(bundled, planned, operations, data_loss=["tenant-b/ec2.Instance/gpu-2"]) == [("data-loss", HOST)]
    assert judged(bundled, planned, operations, data_loss=[HOST]) == []


def with_resources(*resources):
    plan = Planner()
    for kind, inputs in resources:
        plan.add(kind, **inputs)
    return plan.resources


def logs(**inputs):
    return ("cloudwatch.LogGroup", {"name": "jobs", **inputs})


def lifecycle(days):
    rules = [{"id": "old", "status": "Enabled", "expiration": {"days": days}}]
    return ("s3.BucketLifecycleConfiguration", {"bucket": "runs", "rules": rules})


RUNS = ("s3.Bucket", {"bucket": "runs"})


@pytest.mark.parametrize(
    ("before", "after", "is_lost"),
    [
        ([logs(retentionInDays=30)], [logs(retentionInDays=7)], True),
        ([logs()], [logs(retentionInDays=30)], True),
        ([logs(retentionInDays=30)], [logs(retentionInDays=UNKNOWN)], True),
        ([logs(retentionInDays=7)], [logs(retentionInDays=30)], False),
        ([], [logs(retentionInDays=7)], False),
        ([RUNS], [RUNS, lifecycle(30)], True),
        ([RUNS, lifecycle(30)], [RUNS, lifecycle(7)], True),
        ([RUNS, lifecycle(30)], [RUNS], False),
        ([], [RUNS, lifecycle(30)], False),
        ([("kinesis.Stream", {"name": "jobs"})], [("kinesis.Stream", {"name": "jobs", "tags": {"team": "a"}})], False),
    ],
)
def test_keeping_data_for_less_time_loses_it(before, after, is_lost):
    operations = compare(with_resources(*before), with_resources(*after))
    findings, _ = harm.judge(operations, [], [], harm.NO_HARM_ALLOWED, date(2030, 1, 1))
    assert (bool(operations), [finding.rule for finding in findings]) == (True, ["data-loss"] * is_lost)


def test_the_engines_preview_shows_a_shorter_retention_too():
    urn = "urn:pulumi:lab.organization::bulkhead::aws:cloudwatch/logGroup:LogGroup::jobs"
    old, new = ({"inputs": {"retentionInDays": days}} for days in (30, 7))
    step = {"op": "update", "urn": urn, "oldState": old, "newState": new, "diffReasons": ["retentionInDays"]}
    [operation] = engine_steps.operations("lab.organization", [step])
    assert (operation.loses_data, operation.expires) == (True, ("lowers the limit on log events from 30 to 7",))


def test_a_waiver_of_data_loss_is_only_for_the_change_that_brings_it(bundled, planned):
    def with_waiver(reason, subject=HOST):
        waiver = Waiver(rule="data-loss", subject=subject, reason=reason, expires="2030-01-01")
        return bundled.lab.model_copy(update={"waivers": (waiver,)})

    def outcome(base, lab):
        usable, today = harm.unspent(lab, base), date(2030, 1, 1)
        findings, waived = harm.judge(changed(planned, "ec2.Instance"), planned, usable, harm.NO_HARM_ALLOWED, today)
        return len(findings), " ".join(harm.notes(lab.waivers, usable, [*findings, *waived], today))

    assert outcome(bundled.lab, with_waiver("Resize")) == outcome(with_waiver("Resize"), with_waiver("Move")) == (0, "")
    spent, idle = outcome(with_waiver("Resize"), with_waiver("Resize")), outcome(None, with_waiver("Resize", "other"))
    assert (spent[0], "an earlier change" in spent[1], idle[0], "matches no finding" in idle[1]) == (1, True, 1, True)


@pytest.mark.parametrize(
    ("kind", "inputs", "interrupts"),
    [
        ("ec2.Instance", {}, True),
        ("ec2.Instance", {"subnetId": "subnet-new"}, True),
        ("ec2.Instance", {"instanceType": "g6e.48xlarge"}, True),
        ("ec2.Instance", {"userData": "#cloud-config"}, True),
        ("ec2.Instance", {"tagsAll": {"team": "vision"}}, False),
        ("ec2.Instance", {"vpcSecurityGroupIds": ["sg-other"]}, False),
        ("eks.NodeGroup", {"version": "1.99"}, True),
        ("eks.NodeGroup", {"launchTemplate": {"id": "lt-other", "version": "2"}}, True),
        ("eks.NodeGroup", {"scalingConfig": {"desiredSize": 9, "minSize": 9, "maxSize": 9}}, False),
        ("eks.NodeGroup", {"labels": {"team": "vision"}}, False),
    ],
)
def test_a_change_that_stops_a_machine_interrupts(planned, kind, inputs, interrupts):
    [found] = (resource for resource in resources(changed(planned, kind, **inputs)) if resource["type"] == kind)
    assert found["interrupts"] is interrupts


def test_fewer_nodes_interrupt(planned):
    pool = last(planned, "eks.NodeGroup")
    larger = replace(pool, inputs=pool.inputs | {"scalingConfig": {"desiredSize": 9}})
    assert [operation.interrupts for operation in compare([larger], [pool])] == [True]


def test_a_subnet_of_a_cluster_goes_only_with_that_cluster(bundled, planned):
    cluster = last(planned, "eks.Cluster")
    own = next(resource for resource in planned if resource.id in cluster["vpcConfig"]["subnetIds"])
    public = next(resource for resource in planned if resource.type == "ec2.Subnet" and "public" in resource.name)

    def rules(*gone):
        return [rule for rule, _ in judged(bundled, planned, compare(gone, []))]

    assert (rules(own), rules(public), rules(own, cluster)) == (["cluster-zone"], [], ["data-loss"])


def policy(*statements):
    return {"policy": json.dumps({"Statement": statements})}


ALLOW = {"Effect": "Allow", "Action": "s3:*"}
TLS = {"Sid": "OnlyTls", "Effect": "Deny", "Action": ["s3:*"]}
HOLD = {"Effect": "Deny", "Action": ["s3:GetObject", "s3:DeleteObject"]}


@pytest.mark.parametrize(
    ("found", "wanted", "lifted"),
    [
        ([TLS, HOLD], [TLS], ["s3:GetObject, s3:DeleteObject"]),
        ([TLS, HOLD | {"Sid": "Incident"}], [TLS], ["Incident"]),
        ([TLS, HOLD], [TLS, HOLD | {"Action": HOLD["Action"][::-1]}], []),  # the stacks have taken it over
        ([TLS | {"Action": "s3:PutObject"}], [TLS], []),  # weakened, and not added
        ([TLS, ALLOW], [TLS], []),
        ([TLS], [], []),  # the change itself takes out one of its own
    ],
)
def test_a_deny_that_was_added_to_a_managed_policy_goes_only_by_name(bundled, found, wanted, lifted):
    urn = "urn:pulumi:lab.organization::bulkhead::aws:s3/bucketPolicy:BucketPolicy::data"
    steps = [
        {"op": "refresh", "urn": urn, "oldState": {"outputs": policy(TLS)}},
        {"op": "update", "urn": urn, "oldState": {"outputs": policy(*found)}, "newState": {"inputs": policy(*wanted)}},
    ]
    [operation] = engine_steps.operations("lab.organization", steps)
    assert operation.lifted_denials == lifted
    assert judged(bundled, [], [operation]) == [("lifted-denial", operation.label)] * bool(lifted)
    assert judged(bundled, [], [operation], lifted_denials=[operation.label]) == []


@pytest.mark.parametrize("op", ["update", "delete"])
@pytest.mark.parametrize(
    ("governed", "found", "lifted"),
    [
        ("data", [TLS], {}),
        ("data", [TLS, HOLD | {"Sid": "Incident"}], {"s3.BucketPolicy": ["Incident"]}),
        ("other", [TLS], {"s3.Bucket": ["OnlyTls"]}),
    ],
)
def test_a_policy_that_a_refreshed_bucket_shows_is_judged_where_it_is_managed(op, governed, found, lifted):
    def steps(token, inputs, recorded):
        step = {"urn": f"urn:pulumi:lab.organization::bulkhead::aws:s3/{token}::data"}
        old, new = {"id": "data", "inputs": inputs}, {"inputs": inputs} if op == "update" else None
        yield step | {"op": "refresh", "oldState": old | {"outputs": recorded}}
        yield step | {"op": op, "oldState": old | {"outputs": policy(*found)}, "newState": new}

    bucket = steps("bucket:Bucket", {"bucket": "data"}, {"policy": ""})
    its_policy = steps("bucketPolicy:BucketPolicy", {"bucket": governed} | policy(TLS), policy(TLS))
    operations = engine_steps.operations("lab.organization", [*bucket, *its_policy])
    assert {operation.type: operation.lifted_denials for operation in operations if operation.lifted_denials} == lifted


@pytest.mark.parametrize("issued", ["2030-01-01T06:00:00Z", "2030-01-01T07:00:00.000+01:00", ["1893477600"]])
def test_a_revocation_matters_for_the_longest_that_a_session_can_last(issued):
    revocation = {"Statement": HOLD | {"Condition": {"DateLessThan": {"AWS:TokenIssueTime": issued}}}}
    assert denials.revokes_until(revocation) == datetime(2030, 1, 1, 18, tzinfo=UTC)
    assert denials.revokes_until({"Statement": HOLD}) is None


def test_only_a_policy_that_does_nothing_but_revoke_runs_out():
    revoking = HOLD | {"Condition": {"DateLessThan": {"aws:TokenIssueTime": "2030-01-01T06:00:00Z"}}}
    documents = [{"Statement": listed} for listed in ([revoking], [revoking, TLS], [revoking, ALLOW])]
    assert list(map(denials.only_denies, documents)) == [False, True, False]
    assert all(map(denials.revokes_until, documents))
