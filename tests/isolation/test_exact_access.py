"""What a change gains and loses, and what a waiver covers, when a share is widened or narrowed in each way."""

import json
from datetime import date

import pytest
from ruamel.yaml import YAML

from bulkhead.isolation.findings import Finding
from bulkhead.isolation.iam import permissions
from bulkhead.isolation.waivers import Waivers
from bulkhead.preview.review import AccessChange
from bulkhead.spec.model.approvals import LONGEST_SUBJECT, Waiver
from bulkhead.spec.verification import Rule
from support.planner import OUTSIDER, PLATFORM, A, Planner, policy, root

BUCKET = "arn:aws:s3:::models"
TRAINER = {"AWS": f"arn:aws:iam::{A}:role/trainer"}
FROM_THE_OFFICE = {"IpAddress": {"aws:SourceIp": "203.0.113.0/24"}}
SHARE = {
    "Effect": "Allow",
    "Principal": TRAINER,
    "Action": "s3:GetObject",
    "Resource": f"{BUCKET}/shared/*",
    "Condition": FROM_THE_OFFICE,
}
WHOLE = {"Effect": "Allow", "Principal": root(A), "Action": "s3:*", "Resource": [BUCKET, f"{BUCKET}/*"]}
DENY = {"Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": f"{BUCKET}/*"}
NOT_PRIVATE = {"Effect": "Allow", "Principal": root(A), "Action": "s3:GetObject", "NotResource": f"{BUCKET}/private/*"}

NARROW_AND_WIDE = {
    "the whole bucket": ([SHARE], [SHARE | {"Resource": f"{BUCKET}/*"}]),
    "another prefix": ([SHARE], [SHARE | {"Resource": [f"{BUCKET}/shared/*", f"{BUCKET}/runs/*"]}]),
    "another action": ([SHARE], [SHARE | {"Action": ["s3:GetObject", "s3:GetObjectVersion"]}]),
    "a pattern of actions": ([SHARE], [SHARE | {"Action": "s3:Get*"}]),
    "another role": ([SHARE], [SHARE, SHARE | {"Principal": {"AWS": f"arn:aws:iam::{A}:role/intern"}}]),
    "the whole account": ([SHARE], [SHARE | {"Principal": root(A)}]),
    "no condition": ([SHARE], [SHARE | {"Condition": {}}]),
    "a wider range": ([SHARE], [SHARE | {"Condition": {"IpAddress": {"aws:SourceIp": "203.0.0.0/16"}}}]),
    "everything": ([SHARE], [WHOLE]),
    "no denied prefix": ([WHOLE, DENY | {"Resource": f"{BUCKET}/private/*"}], [WHOLE]),
    "no denied action": ([WHOLE, DENY | {"Action": "s3:DeleteObject"}], [WHOLE]),
    "no denied role": ([WHOLE, DENY | {"Principal": TRAINER}], [WHOLE]),
    "no denied range": ([WHOLE, DENY | {"Condition": FROM_THE_OFFICE}], [WHOLE]),
    "a prefix beside a denied one": ([SHARE], [WHOLE, DENY | {"Resource": f"{BUCKET}/private/*"}]),
    "less left out": ([NOT_PRIVATE], [NOT_PRIVATE | {"NotResource": f"{BUCKET}/private/keys/*"}]),
}


def sharing(*statements):
    plan = Planner()
    plan.add("s3.Bucket", bucket="models")
    plan.add("s3.BucketPolicy", bucket="models", policy=json.dumps({"Version": "2012-10-17", "Statement": statements}))
    return plan


def waiver(subject, rule="tenant-access"):
    return {"rule": rule, "subject": subject, "reason": "Agreed", "expires": "2099-01-01"}


def agreed(plan):
    """The waivers that a person gets by copying each finding, through YAML with no quotes."""
    return [waiver(YAML().load(f"subject: {found.subject}")["subject"], found.rule) for found in plan.verify().findings]


def assert_wider(narrow, wide):
    before, after = narrow.verify().access, wide.verify().access
    widening, narrowing = AccessChange.between(before, after), AccessChange.between(after, before)
    assert (bool(widening.gained), widening.lost, narrowing.gained, bool(narrowing.lost)) == (True, [], [], True)
    assert narrow.rules(*agreed(narrow)) == wide.rules(*agreed(wide)) == narrow.rules(*agreed(wide)) == set()
    assert wide.rules(*agreed(narrow))


@pytest.mark.parametrize("name", NARROW_AND_WIDE)
def test_a_wider_share_is_a_gain_that_the_narrow_waiver_does_not_cover(name):
    assert_wider(*(sharing(*statements) for statements in NARROW_AND_WIDE[name]))


def test_a_gain_is_only_what_is_new():
    wider = SHARE | {"Resource": f"{BUCKET}/*", "Condition": {}}
    [gain] = AccessChange.between(
        *(sharing(share).verify().access for share in (SHARE | {"Condition": {}}, wider))
    ).gained
    assert (gain.what, *map(str, gain.permissions)) == (
        "read bucket models",
        "a/role/trainer may s3:GetObject on models/* unless resource StringLike models/shared/*",
    )


def test_the_same_access_in_other_words_is_no_change():
    split = [WHOLE | {"Resource": arn, "Principal": {"AWS": A}, "Sid": "Renamed"} for arn in ("*", f"{BUCKET}/a/*")]
    only_tls = DENY | {"Condition": {"Bool": {"aws:SecureTransport": "false"}}}
    assert sharing(WHOLE).verify().access == sharing(*split, SHARE, only_tls).verify().access


@pytest.mark.parametrize("subject", ["a -> b read bucket models", "a -> b read bucket models*", "a -> b *", "*"])
def test_a_waiver_that_names_no_permission_covers_nothing_and_gets_a_replacement(subject):
    report = sharing(SHARE).verify(waiver(subject))
    [finding], [note] = report.findings, report.notes
    assert "covers nothing" in note
    [replacement] = YAML(typ="safe").load(finding.replacement)
    assert (replacement["reason"], sharing(SHARE).rules(replacement)) == ("Agreed", set())


def test_two_waivers_add_up():
    other = SHARE | {"Resource": f"{BUCKET}/runs/*"}
    first, second = agreed(sharing(SHARE))[0], agreed(sharing(other))[0] | {"expires": "2098-01-01"}
    [waived] = sharing(SHARE, other).verify(first, second).waived
    assert waived.expires.year == 2098


def test_access_too_long_to_spell_out_is_waived_by_its_digest():
    def with_prefixes(count):
        return sharing(SHARE | {"Resource": [f"{BUCKET}/team-{number}/*" for number in range(count)]})

    [copied] = agreed(with_prefixes(20))
    assert len(copied["subject"]) <= LONGEST_SUBJECT
    assert (with_prefixes(20).rules(copied), with_prefixes(21).rules(copied)) == (set(), {"tenant-access"})
    assert with_prefixes(20).rules(waiver(copied["subject"][:-16] + "*")) == {"tenant-access"}


def test_any_text_in_a_policy_survives_the_copy():
    odd = SHARE | {"Resource": f"{BUCKET}/a; * may * on *, 'é' #:", "Condition": {"StringEquals": {"aws:Referer": ""}}}
    [finding] = sharing(odd).verify().findings
    assert [permissions.parse(str(permission)) for permission in finding.permissions] == list(finding.permissions)
    assert (sharing(odd).rules(*agreed(sharing(odd))), sharing(SHARE).rules(*agreed(sharing(odd)))) == (
        set(),
        {"tenant-access"},
    )


def through_a_role(who=TRAINER, action="s3:GetObject", part="shared/*"):
    plan = Planner()
    plan.add("s3.Bucket", account=PLATFORM, bucket="models")
    plan.add("iam.Role", account=PLATFORM, name="reader", assumeRolePolicy=policy(who, "sts:AssumeRole", None))
    resource = f"{BUCKET}/{part}" if part else "*"
    plan.add("iam.RolePolicy", account=PLATFORM, role="reader", policy=policy(None, action, resource))
    return plan


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ({}, {"who": root(A)}),
        ({}, {"part": "*"}),
        ({"action": "ec2:DescribeVpcs", "part": ""}, {"action": ["ec2:DescribeVpcs", "glue:GetJob"], "part": ""}),
    ],
)
def test_every_step_of_a_chain_counts(narrow, wide):
    assert_wider(through_a_role(**narrow), through_a_role(**wide))


def test_an_outsider_is_named_and_a_second_one_is_not_covered():
    vendor = SHARE | {"Principal": root(OUTSIDER)}
    copied = agreed(sharing(vendor))
    assert copied[0]["subject"].startswith(f"{OUTSIDER} -> b read bucket models; {OUTSIDER}/* may s3:GetObject")
    assert sharing(vendor, SHARE | {"Principal": root("666666666666")}).rules(*copied) == {"outside-access"}


def test_a_generated_id_goes_by_its_name():
    def from_a_vpc(label):
        plan = Planner()
        vpc = plan.add("ec2.Vpc", label, account=A, cidrBlock="10.1.0.0/16", tags={"Name": "main"})
        plan.resources += sharing(SHARE | {"Condition": {"StringEquals": {"aws:SourceVpc": vpc.id}}}).resources
        return plan.verify().access

    [grant] = from_a_vpc("planned")
    assert (grant.permissions[0].conditions, [grant]) == (
        ("aws:sourcevpc StringEquals a/vpc/main",),
        from_a_vpc("made"),
    )


@pytest.mark.parametrize(
    ("traffic", "is_covered"),
    [
        ("tcp/8000-8100, udp/53 within 203.0.113.0/24", True),
        ("tcp/8080, tcp/8090-8100 within 203.0.113.7/32", True),
        ("tcp/8000-8101 within 203.0.113.0/24", False),
        ("udp/8080 within 203.0.113.0/24", False),
        ("tcp/8080, icmp within 203.0.113.0/24", False),
        ("all traffic within 203.0.113.0/24", False),
        ("tcp/8080 within 203.0.112.0/23", False),
        ("tcp/8080", False),
    ],
)
def test_a_waiver_of_traffic_covers_fewer_ports_and_sources(traffic, is_covered):
    given = Waiver(**waiver("b instance web tcp/8000-8100, udp/53 within 203.0.113.0/24", "internet-exposure"))
    finding = Finding(Rule.INTERNET_EXPOSURE, f"b instance web {traffic}", "", [])
    standing, waived = Waivers([given], date(2030, 1, 1)).apply([finding])
    assert (len(waived), [bool(finding.replacement) for finding in standing]) == (
        (1, []) if is_covered else (0, [True])
    )


def test_no_wildcard_stands_in_for_the_digest_of_what_was_not_judged():
    plan = Planner()
    plan.add("acme:index:Widget", "widget")
    [finding] = plan.verify().findings
    label, digest = finding.subject.split("@")
    for subject in ("*", f"{label}@*", f"{label}@{'?' * 16}", f"{label}@*{digest[1:]}"):
        assert plan.rules(waiver(subject, "unmodelled")) == {"unmodelled"}
    assert plan.rules(waiver(f"*@{digest}", "unmodelled")) == set()
