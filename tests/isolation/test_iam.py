"""Each case is a rule of the IAM User Guide's evaluation logic. A refusal has its working twin beside it."""

import fnmatch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bulkhead.isolation.iam.evaluation import evaluate
from bulkhead.isolation.iam.patterns import like
from bulkhead.isolation.iam.request_file import request

ONE, OTHER = "111111111111", "222222222222"
USER, ROOT = f"arn:aws:iam::{ONE}:user/team/ci", f"arn:aws:iam::{ONE}:root"
ROLE, SESSION = f"arn:aws:iam::{ONE}:role/path/trainer", f"arn:aws:sts::{ONE}:assumed-role/trainer/job"
FEDERATED = f"arn:aws:sts::{ONE}:federated-user/guest"
YES, NO, DENIED, UNKNOWN = "allowed", "implicit_deny", "explicit_deny", "unknown"


def policy(effect="Allow", version="2012-10-17", **elements):
    defaults = {name: "*" for name in ("Action", "Resource") if f"Not{name}" not in elements}
    return {"Version": version, "Statement": {"Effect": effect} | defaults | elements}


ALL, NOTHING, DENY = policy(), policy(Action="ec2:RunInstances"), policy("Deny")


def naming(who, effect="Allow"):
    return policy(effect, Principal=who if who == "*" or isinstance(who, dict) else {"AWS": who})


def decide(principal=SESSION, action="s3:GetObject", resource="arn:aws:s3:::data/red/a.bin", **more):
    return evaluate(request({"principal": principal, "action": action, "resource": resource, **more})).decision


@pytest.mark.parametrize(
    ("principal", "named", "alone", "past_limits"),
    [
        (USER, USER, YES, YES),
        (SESSION, SESSION, YES, YES),
        (SESSION, "*", YES, YES),
        (FEDERATED, FEDERATED, YES, YES),
        (SESSION, ROLE, YES, NO),
        (ROLE, ROLE, YES, NO),
        (SESSION, ROOT, NO, NO),
        (USER, ONE, NO, NO),
        (SESSION, f"{SESSION}-other", NO, NO),
        (SESSION, ROLE.replace(ONE, OTHER), NO, NO),
    ],
)
def test_in_one_account_a_resource_policy_grants_by_how_closely_it_names_you(principal, named, alone, past_limits):
    assert decide(principal, resource_policy=naming(named)) == alone
    for limit in ({"permissions_boundaries": [NOTHING]}, *([{"session_policy": NOTHING}] * (principal != USER))):
        assert decide(principal, resource_policy=naming(named), identity_policies=[ALL], **limit) == past_limits


@pytest.mark.parametrize("named", [SESSION, ROLE, ONE, "*"])
def test_across_accounts_both_sides_must_allow(named):
    both = {"resource_account": OTHER, "identity_policies": [ALL], "resource_policy": naming(named)}
    assert decide(**both) == YES
    for change in ({"identity_policies": []}, {"resource_policy": {}}, {"permissions_boundaries": [NOTHING]}):
        assert decide(**both | change) == NO


@pytest.mark.parametrize(
    ("action", "resource"), [("kms:Decrypt", f"arn:aws:kms:us-east-1:{ONE}:key/k"), ("sts:AssumeRole", ROLE)]
)
def test_a_key_and_a_role_need_their_own_policy(action, resource):
    assert decide(USER, action, resource, identity_policies=[ALL]) == NO
    assert decide(ROOT, action, resource) == NO
    assert decide(USER, action, resource, resource_policy=naming(ROOT)) == NO
    assert decide(USER, action, resource, resource_policy=naming(ROOT), identity_policies=[ALL]) == YES
    assert decide(USER, action, resource, resource_policy=naming(USER)) == YES


@pytest.mark.parametrize(
    ("policies", "decision"),
    [
        ({}, YES),
        ({"identity_policies": [ALL, DENY]}, DENIED),
        ({"resource_policy": naming(ONE, "Deny")}, DENIED),
        ({"resource_policy": naming(OTHER, "Deny")}, YES),
        ({"permissions_boundaries": [DENY]}, DENIED),
        ({"session_policy": DENY}, DENIED),
        ({"session_policy": ALL, "permissions_boundaries": [ALL]}, YES),
        ({"scps": [[ALL], [NOTHING, ALL]]}, YES),
        ({"scps": [[ALL], [NOTHING]]}, NO),
        ({"scps": [[ALL, DENY], [ALL]]}, DENIED),
        ({"rcps": [[], []]}, YES),
        ({"rcps": [[], [naming("*", "Deny")]]}, DENIED),
        ({"endpoint_policies": [naming("*")]}, YES),
        ({"endpoint_policies": [naming(OTHER)]}, NO),
    ],
)
def test_every_kind_of_policy_can_stop_an_administrator(policies, decision):
    assert decide(**{"identity_policies": [ALL]} | policies) == decision


def test_principals_with_rules_of_their_own():
    trail, rcp = "cloudtrail.amazonaws.com", [[naming("*", "Deny")]]
    assert (decide(ROOT), decide(ROOT, scps=[[NOTHING]])) == (YES, NO)
    assert [decide(FEDERATED, identity_policies=[ALL], session_policy=session) for session in (ALL, {})] == [
        YES,
        NO,
    ]
    assert [decide("anonymous", resource_policy=naming(named)) for named in ("*", ONE)] == [YES, NO]
    assert decide(trail, resource_policy=naming({"Service": trail}), scps=[[DENY]]) == YES
    assert decide(trail, resource_policy=naming({"Service": trail}), rcps=rcp) == DENIED
    assert decide(trail, resource_policy=naming(ONE), identity_policies=[ALL]) == NO
    linked = f"arn:aws:sts::{ONE}:assumed-role/AWSServiceRoleForAutoScaling/x"
    assert decide(linked, identity_policies=[ALL], scps=[[DENY]], rcps=rcp) == YES
    assert decide(USER, "sts:GetCallerIdentity", "*", identity_policies=[DENY]) == YES
    provider = f"arn:aws:iam::{ONE}:oidc-provider/issuer.example"
    trusts = (naming({"Federated": provider}), naming(ONE))
    assert [decide(provider, "sts:AssumeRoleWithWebIdentity", ROLE, resource_policy=trusted) for trusted in trusts] == [
        YES,
        NO,
    ]


@pytest.mark.parametrize(
    ("principal", "listed", "decision"),
    [
        (USER, [USER, ROOT], YES),
        (SESSION, [SESSION, ROLE, ONE], YES),
        (FEDERATED, [FEDERATED, ROOT], YES),
        (ROOT, [ROOT], YES),
        (SESSION, ["*"], YES),
        (SESSION, [USER], DENIED),
        ("anonymous", [ROOT], DENIED),
        (USER, [USER], UNKNOWN),
        (USER, [ROOT], DENIED),
        (USER, [f"{USER}-other", ROOT], DENIED),
        (USER, [SESSION, ROLE, ONE], DENIED),
        (SESSION, [USER, ROOT], DENIED),
        (SESSION, [ROLE], UNKNOWN),
        (SESSION, [ROLE, ROOT], UNKNOWN),
        (SESSION, [SESSION, ROOT], UNKNOWN),
        (ROLE, [SESSION, ROLE, ROOT], UNKNOWN),
    ],
)
def test_not_principal_surely_spares_only_whom_it_lists_at_every_level(principal, listed, decision):
    spare = {"identity_policies": [ALL], "session_policy": ALL}
    spare["resource_policy"] = policy("Deny", NotPrincipal={"AWS": listed})
    assert decide(principal, **spare) == decision
    assert decide(principal, **spare, permissions_boundaries=[ALL]) == DENIED


def test_an_allow_with_not_principal_admits_everyone_else():
    others = policy(NotPrincipal={"AWS": [USER, ROOT]})
    assert [decide(who, resource_policy=others) for who in (USER, "anonymous", SESSION)] == [NO, YES, UNKNOWN]


@pytest.mark.parametrize(
    ("elements", "decision"),
    [
        ({"Action": "S3:get*"}, YES),
        ({"Action": "s3:Get"}, NO),
        ({"NotAction": "iam:*"}, YES),
        ({"NotAction": "s3:Get?bject"}, NO),
        ({"Resource": "arn:aws:s3:::data/*/a.bin"}, YES),
        ({"Resource": "arn:aws:s3:::DATA/*"}, NO),
        ({"Resource": "arn:aws:s3:::data/red/a.b.n"}, NO),
        ({"Resource": "arn:aws:s3"}, YES),
        ({"NotResource": "arn:aws:s3:::data/*"}, NO),
        ({"Resource": "arn:aws:s3:::data/${aws:principaltag/TEAM}/*"}, YES),
        ({"Resource": "arn:aws:s3:::data/${aws:PrincipalTag/team}/*", "version": "2008-10-17"}, NO),
        ({"Resource": "arn:aws:s3:::data/${aws:PrincipalTag/star}"}, NO),
        ({"Resource": "arn:aws:s3:::data/${*}"}, NO),
        ({"Resource": "arn:aws:s3:::data/${unset, 'red'}/*"}, YES),
        ({"Resource": "arn:aws:s3:::data/${unset}*"}, NO),
        ({"NotResource": "arn:aws:s3:::data/${unset}*"}, YES),
    ],
)
def test_actions_resources_and_variables(elements, decision):
    context = {"aws:PrincipalTag/team": "red", "aws:PrincipalTag/star": "*"}
    assert decide(identity_policies=[policy(**elements)], context=context) == decision


@pytest.mark.parametrize(
    ("operator", "wanted", "matching", "other", "when_missing"),
    [
        ("StringEquals", ["a*", "b"], "b", "ab", NO),
        ("StringNotEquals", ["a", "b"], "c", "b", YES),
        ("StringEqualsIgnoreCase", "a", "A", "b", NO),
        ("StringNotEqualsIgnoreCase", "a", "b", "A", YES),
        ("StringLikeIfExists", "a?*", "ab", "a", YES),
        ("StringNotLike", "a*", "b", "ab", YES),
        ("StringEquals", "${aws:PrincipalAccount}", ONE, OTHER, NO),
        ("NumericLessThan", 10, "9.5", 10, NO),
        ("NumericNotEquals", "1", 2, "1.0", YES),
        ("DateGreaterThan", "2026-01-01", "2026-01-01T00:00:00-01:00", "2026-01-01T00:00:00+01:00", NO),
        ("DateEquals", 1767225600, "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z", NO),
        ("Bool", False, "false", True, NO),
        ("BinaryEquals", "QQ==", "QQ==", "Qg==", NO),
        ("IpAddress", ["10.0.0.0/8", "2001:db8::/32"], "2001:DB8::1", "11.0.0.1", NO),
        ("NotIpAddress", "10.0.0.1", "::1", "10.0.0.1", YES),
        ("ArnEquals", "arn:aws:sns:*:*:a*", f"arn:aws:sns:r:{ONE}:a:b", f"arn:aws:sns:r:{ONE}:b:a", NO),
        ("ArnNotLike", "arn:aws:sns:*:*:a", "text", f"arn:aws:sns:r:{ONE}:a", YES),
        ("ForAnyValue:StringEquals", ["a", "b"], ["b", "c"], ["c"], NO),
        ("ForAnyValue:StringNotEquals", "a", ["a", "b"], ["a"], NO),
        ("ForAllValues:StringEquals", ["a", "b"], ["a"], ["a", "c"], YES),
        ("ForAllValues:StringNotLike", "a*", ["b", "c"], ["b", "ab"], YES),
        ("Null", "false", "", None, NO),
        ("Null", True, None, "a", YES),
    ],
)
def test_condition_operators(operator, wanted, matching, other, when_missing):
    policies = [policy(Condition={operator: {"some:Key": wanted}})]
    contexts = ({"SOME:key": matching}, {"some:Key": other}, {})
    assert [decide(identity_policies=policies, context=keys) for keys in contexts] == [YES, NO, when_missing]


@pytest.mark.parametrize(
    ("operator", "value"), [("StringSounds", "a"), ("NumericEquals", "many"), ("StringEquals", ["1", "2"])]
)
def test_what_cannot_be_decided_is_unknown_only_where_it_matters(operator, value):
    def with_doubt(effect, *others):
        doubtful = policy(effect, Condition={operator: {"k": "1"}})
        return decide(identity_policies=[doubtful, *others], context={"k": value})

    assert (with_doubt("Allow"), with_doubt("Deny", ALL)) == (UNKNOWN, UNKNOWN)
    assert (with_doubt("Allow", ALL), with_doubt("Allow", DENY)) == (YES, DENIED)


@given(st.text("ab.*?", max_size=7), st.lists(st.text("ab.\n", max_size=7), min_size=20, max_size=20))
def test_wildcards_agree_with_fnmatch(pattern, texts):
    assert [like(pattern, text) for text in texts] == [fnmatch.fnmatchcase(text, pattern) for text in texts]


def test_a_pattern_made_to_backtrack_does_not():
    assert not like("*a" * 200 + "*b", "a" * 5000)
