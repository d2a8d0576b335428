"""Plans that follow a tool's documented format but lack its optional parts, and accounts that a file only implies."""

import json
from pathlib import Path

import pytest

from bulkhead import api
from bulkhead.errors import InputError
from support.planner import A, B, policy, root

RECORDED = Path(__file__).parent
NEW = {"id": True, "arn": True}
PUBLIC_QUEUE = {"name": "jobs", "policy": policy("*", "sqs:SendMessage")}


@pytest.fixture
def read(tmp_path):
    def read_documents(*documents, **options):
        paths = [tmp_path / f"{position}.json" for position in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(json.dumps(document))
        return (api.read_terraform if "format_version" in documents[0] else api.read_pulumi)(paths, **options)

    return read_documents


def entry(address, **more):
    kind, name = address.split(".")
    return {"address": address, "mode": "managed", "type": kind, "name": name, **more}


def creation(address, values, **more):
    return entry(address, change={"actions": ["create"], "after": values, **more})


def plan(*changes, **more):
    return {"format_version": "1.2", "resource_changes": changes, **more}


def state(*entries):
    return {"format_version": "1.0", "values": {"root_module": {"resources": entries}}}


def configured(providers, *blocks):
    given = {key: {"name": "aws", "expressions": expressions} for key, expressions in providers.items()}
    return {"provider_config": given, "root_module": {"resources": blocks}}


def assuming(account):
    return {"assume_role": [{"role_arn": {"constant_value": f"arn:aws:iam::{account}:role/deploy"}}]}


def trusting(account):
    return {"name": "reader", "assume_role_policy": policy(root(account), "sts:AssumeRole")}


def step(op, token, inputs, **more):
    return {"op": op, "urn": f"urn:pulumi:dev::test::{token}::one", "newState": {"inputs": inputs, **more}}


@pytest.mark.parametrize(("trusted", "verdict"), [(A, "holds"), (B, "violated")])
def test_a_resource_with_only_its_inputs_is_judged(read, trusted, verdict):
    role = trusting(trusted)
    in_pulumi = step("create", "aws:iam/role:Role", {"assumeRolePolicy": role["assume_role_policy"]})
    in_terraform = (plan(creation("aws_iam_role.r", role)), state(entry("aws_iam_role.r", values=role)))
    for document in (*in_terraform, {"steps": [in_pulumi]}):
        assert read(document, account=A).verify().verdict == verdict


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (plan(planned_values=state(entry("aws_sqs_queue.q", values=PUBLIC_QUEUE))["values"]), "lacks aws_sqs_queue.q"),
        (plan(creation("aws_sqs_queue.q", None)), "a part of it is missing"),
        ({"format_version": "1.0", "values": {"resources": [entry("aws_sqs_queue.q")]}}, "a part of it is missing"),
        (plan(creation("aws_sqs_queue.q", {"delay_seconds": float("nan")})), "the value NaN"),
        (plan(creation("aws_sqs_queue.q", {"name": "half \ud800"})), "not text in UTF-8"),
        ({"steps": [step("create", "aws:sqs/queue:Queue", {}) | {"newState": None}]}, "not as Pulumi writes it"),
    ],
)
def test_a_resource_that_cannot_be_read_is_refused_and_not_skipped(read, document, cause):
    with pytest.raises(InputError, match=cause):
        read(document)


@pytest.mark.parametrize(
    ("only_step", "verdict"),
    [
        (step("create-replacement", "aws:sqs/queue:Queue", PUBLIC_QUEUE), "violated"),
        (step("same", "aws:sqs/queue:Queue", PUBLIC_QUEUE, id="jobs"), "violated"),
        (step("same", "aws:sqs/queue:Queue", {"name": "a \U0001f600"}, id="jobs"), "holds"),
        (step("same", "aws:sqs/queue:Queue", {}), "unknown"),  # --target has left its creation out.
        (step("create", "command:local:Command", {"create": "true"}), "unknown"),
        (step("create", "acme:index:Component", {}), "holds"),
    ],
)
def test_no_step_is_skipped(read, only_step, verdict):
    assert read({"steps": [only_step]}).verify().verdict == verdict


def test_a_preview_takes_its_unchanged_resources_from_the_state_beside_it(read):
    whole, exported = (json.loads((RECORDED / f"pulumi/{name}.json").read_text()) for name in ("change", "state"))
    shown = [found for found in whole["steps"] if found["op"] != "same" or found is whole["steps"][0]]
    alone, joined = read(whole | {"steps": shown}).preview(), read(exported, whole | {"steps": shown}).preview()
    expected = read(whole).preview()
    assert any("5 unchanged resources" in finding.summary for finding in alone.findings)
    # The state has the text of a secret policy, which the preview lacks.
    assert joined.findings == [finding for finding in expected.findings if finding.rule != "undecided"]
    assert (joined.changes, joined.access) == (expected.changes, expected.access)
    exported["deployment"]["resources"] = exported["deployment"]["resources"][:3]
    with pytest.raises(InputError, match="made from another state"):
        read(whole | {"steps": shown}, exported)


@pytest.mark.parametrize("key", [None, "network:aws"])
@pytest.mark.parametrize(("others", "verdict"), [({}, "violated"), ({"aws.other": assuming(B)}, "unknown")])
def test_a_resource_that_names_no_provider_of_the_plan_is_not_put_in_the_default_account(read, key, others, verdict):
    blocks = [entry("aws_iam_role.r", provider_config_key=key)] if key else []
    configuration = configured({"aws": assuming(A), **others}, *blocks)
    document = plan(creation("aws_iam_role.r", trusting(B)), configuration=configuration)
    assert read(document, account=B).verify().verdict == verdict


@pytest.mark.parametrize(
    ("reference", "second", "verdict"),
    [("var.profile", "red", "holds"), ("var.profile", "blue", "unknown"), ("local.profile", "red", "unknown")],
)
def test_stacks_that_may_sign_in_differently_do_not_share_the_default_account(read, reference, second, verdict):
    configuration = configured({"aws": {"profile": {"references": [reference]}}})
    stacks = (
        plan(creation("aws_vpc.v", {"cidr_block": "10.0.0.0/16"}), configuration=configuration, variables=variables)
        for variables in ({"profile": {"value": "red"}}, {"profile": {"value": second}})
    )
    assert read(*stacks).verify().verdict == verdict


def existing_role(account):
    arn = f"arn:aws:iam::{account}:role/reader"
    return entry(f"aws_iam_role.in_{account}", values=trusting(account) | {"id": "reader", "arn": arn})


def existing_bucket(name, owner="a" * 64, identity=None, **values):
    grant = [{"id": owner, "type": "CanonicalUser", "permissions": ["FULL_CONTROL"]}]
    given = {"id": name, "bucket": name, "arn": f"arn:aws:s3:::{name}", "grant": grant, **values}
    return entry(f"aws_s3_bucket.{name}", values=given, identity=identity and {"account_id": identity})


SHARED_WITH_A = policy(root(A), "s3:GetObject")


@pytest.mark.parametrize(
    ("bucket", "verdict"),
    [
        (existing_bucket("data"), "holds"),
        (existing_bucket("data", policy=policy("*", "s3:*").replace("Allow", "Deny")), "holds"),
        (existing_bucket("data", policy=SHARED_WITH_A), "unknown"),
        (existing_bucket("data", acl="public-read"), "unknown"),
        (existing_bucket("data", logging=[{"target_bucket": "theirs"}]), "unknown"),
        (existing_bucket("data", identity=A, policy=SHARED_WITH_A), "holds"),
        (existing_bucket("data", identity=B, policy=SHARED_WITH_A), "violated"),
    ],
)
def test_a_bucket_in_a_state_of_several_accounts_needs_its_account_only_if_it_is_open(read, bucket, verdict):
    report = read(state(existing_role(A), existing_role(B), bucket)).verify()
    assert (report.verdict, report.coverage.modelled + report.coverage.unmodelled) == (verdict, 3)


@pytest.mark.parametrize(
    ("sign", "verdict"),
    [
        (existing_bucket("logs"), "holds"),
        (existing_bucket("logs", owner="b" * 64), "unknown"),
        (entry("aws_caller_identity.other", mode="data", values={"account_id": B}), "unknown"),
    ],
)
def test_a_bucket_is_not_put_in_the_only_account_with_arns_if_there_is_a_sign_of_another(read, sign, verdict):
    document = state(existing_role(A), existing_bucket("data", policy=SHARED_WITH_A), sign)
    assert read(document).verify().verdict == verdict


@pytest.mark.parametrize(("acl", "verdict"), [("private", "holds"), ("public-read", "violated")])
def test_a_bucket_with_a_random_suffix_is_judged(read, acl, verdict):
    named = entry("aws_s3_bucket.b", expressions={"bucket": {"references": ["random_id.r.hex", "random_id.r"]}})
    suffix = creation("random_id.r", {"byte_length": 4}, after_unknown={"id": True, "hex": True})
    bucket = creation("aws_s3_bucket.b", {"acl": acl}, after_unknown=NEW | {"bucket": True})
    document = plan(suffix, bucket, configuration=configured({"aws": {}}, named, entry("random_id.r")))
    assert read(document).verify().verdict == verdict


def test_another_providers_secret_is_hidden_in_a_state_that_does_not_mark_it(read):
    password = entry("random_password.p", values={"id": "none", "result": "hunter2"})
    key = entry("tls_private_key.k", values={"id": "1", "algorithm": "RSA", "private_key_pem": "hunter2"})
    review = repr(read(state(password, key)).preview())
    assert ("hunter2" in review, "RSA" in review) == (False, True)


@pytest.mark.parametrize(("queue", "verdict"), [({"name": "jobs"}, "holds"), (PUBLIC_QUEUE, "violated")])
def test_what_the_management_account_opens_to_outsiders_is_found(read, queue, verdict):
    document = plan(creation("aws_organizations_organization.o", {}), creation("aws_sqs_queue.q", queue))
    report = read(document).verify()
    assert (report.verdict, len(report.trusted)) == (verdict, 1)


def test_a_request_is_not_decided_without_a_policy_that_bears_on_it(read):
    bucket = creation("aws_s3_bucket.b", {"bucket": "data"})
    unknown = creation("aws_s3_bucket_policy.p", {"bucket": "data"}, after_unknown={"policy": True})
    request = (f"arn:aws:iam::{B}:root", "s3:GetObject", "arn:aws:s3:::data/key")
    assert read(plan(bucket), account=A).can(*request).decision == "implicit_deny"
    assert read(plan(bucket, unknown), account=A).can(*request).decision == "unknown"


@pytest.mark.parametrize(("source", "verdict"), [(None, "holds"), (PUBLIC_QUEUE["policy"], "violated")])
def test_a_policy_document_has_what_an_older_provider_merges_into_it(read, source, verdict):
    everyday = json.loads((RECORDED / "terraform/everyday/plan.json").read_text())
    [document] = (found for found in everyday["resource_changes"] if found["address"].endswith("document.queue"))
    document["change"]["after"]["source_json"] = source
    assert read(everyday).verify().verdict == verdict


def test_a_role_with_a_secret_path_does_not_stop_the_check(read):
    role = creation("aws_iam_role.r", trusting(A) | {"path": "/hunter2/"}, after_sensitive={"path": True})
    review = read(plan(role), account=A).preview()
    assert (review.verdict, "hunter2" in repr(review)) == ("holds", False)


def test_an_empty_plan_holds_and_says_that_it_has_nothing(read, tmp_path):
    (owners := tmp_path / "owners.yaml").write_text(f'version: 1\ntenants: [{{name: red, accounts: ["{A}"]}}]')
    report = read(plan(), owners=owners).verify()
    assert (report.verdict, report.notes[0].partition(",")[0]) == ("holds", "The plan has nothing of red")
