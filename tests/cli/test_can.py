import json

import pytest

from bulkhead.errors import InputError
from bulkhead.isolation.iam.request_file import MAX_LINE, read
from support.commands import REPOSITORY

REPORTS = REPOSITORY.parent / "shared" / "cases" / "reports"
STATEMENT = {"Sid": "Read", "Effect": "Allow", "Action": "s3:Get*", "Resource": "*"}
ASK = {"principal": "arn:aws:iam::111111111111:user/ci", "action": "s3:GetObject", "resource": "arn:aws:s3:::a/b"}


def line(statement=STATEMENT, **changes):
    return json.dumps(ASK | {"identity_policies": [{"Statement": [statement]}]} | changes)


def test_results_come_in_order_with_their_statements(user):
    (user.cwd / "asks.jsonl").write_text(f"{line()}\n\n{line(action='s3:PutObject', note='mine')}\n")
    allowed, refused = user.json("can", "--requests", "asks.jsonl")["results"]
    assert allowed["decision"] == "allowed"
    assert allowed["statements"] == [{"policy": "identity_policies[0]", "index": 0, "sid": "Read"}]
    assert (refused["line"], refused["decision"]) == (3, "implicit_deny")


def test_a_wildcard_says_for_which_resources_it_is_allowed(user):
    (user.cwd / "asks.jsonl").write_text(
        line(STATEMENT | {"Resource": "arn:aws:s3:::a/b"}, resource="arn:aws:s3:::a/*")
    )
    [result] = user.json("can", "--requests", "asks.jsonl")["results"]
    assert result["decision"] == "allowed"
    assert result["resources"] == [{"matching": ["arn:aws:s3:::a/b"], "excepting": [], "example": "arn:aws:s3:::a/b"}]


@pytest.mark.skipif(not REPORTS.is_dir(), reason="../shared/cases is absent")
def test_the_requests_of_public_bug_reports():
    cases = [case for case in json.loads((REPORTS / "expected.json").read_text()) if case["args"][0] == "can"]
    assert cases
    for case in cases:
        [(_, question)] = read(REPORTS / case["args"][2])
        assert question.decide().decision in case["one_of"], case["name"]


def test_an_unknown_fails(user):
    (user.cwd / "asks.jsonl").write_text(line(STATEMENT | {"Condition": {"Novel": {"k": "v"}}}))
    assert "asks.jsonl:1: unknown: Novel is not" in user.run("can", "--requests", "asks.jsonl", status=1).stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_powershell_saves_it(encoding, tmp_path):
    (path := tmp_path / "asks.jsonl").write_bytes(f"{line()}\r\n{line()}\r\n".encode(encoding))
    assert [number for number, _ in read(path)] == [1, 2]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line()[:-9], "not JSON at column"),
        ("[]", "a request is a JSON object"),
        ("[" * 100_000, "nested too deeply"),
        (" " * MAX_LINE, "over the limit"),
        (line(principal="ci"), "'ci' is not a principal"),
        (line(action="s3:*"), "is not one action"),
        (line(action="s3:GetObjekt"), "did you mean 's3:GetObject'?"),
        (line(resource="a/b"), "is not a resource"),
        (line(resource=None), "needs 'resource'"),
        (line(identity_policy=[]), "did you mean 'identity_policies'?"),
        (line(scps=[{"Statement": []}]), r"scps\[0\] must be a list"),
        (line(context={"k": {}}), "a value must be text"),
        (line(STATEMENT | {"Effect": "allow"}), r"identity_policies\[0\], statement 0: it needs an Effect"),
        (line(STATEMENT | {"Conditions": {}}), "IAM has no element 'Conditions'"),
        (line(STATEMENT | {"NotAction": "*"}), "one of Action and NotAction"),
        (line(resource_policy={"Statement": STATEMENT}), "one of Principal and NotPrincipal"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_request_gets_its_line_and_its_cause(bad, message, tmp_path):
    (path := tmp_path / "asks.jsonl").write_text(f"{line()}\n{bad}\n")
    with pytest.raises(InputError, match=f"asks.jsonl:2: .*{message}"):
        list(read(path))


def test_a_snapshot_is_asked_by_arn_with_no_lab(user):
    (user.cwd / ".git").mkdir()
    (user.cwd / "estate").mkdir()
    (user.cwd / "estate" / "roles.json").write_text('{"RoleDetailList": []}')
    asked = ("can", "--snapshot", "estate", "s3:ListAllMyBuckets", "*", "--as")
    [answer] = user.json(*asked, "111111111111", status=1)["results"]
    assert (answer["decision"], "were read allow it, but the SCPs" in answer["reason"]) == ("unknown", True)
    assert "--lab" in user.run(*asked, "platform/deployer", status=2).stderr
