"""The live reader against a sandbox that is made to page, to throttle and to refuse."""

import io
import json
from collections import Counter
from dataclasses import replace

import botocore.awsrequest
import botocore.config
import pytest
import urllib3

from bulkhead.estate import live, snapshot
from bulkhead.estate.parse import parse
from bulkhead.sandbox import clients, control, shell
from support.changes import allow, document
from support.commands import User, client, record_at

pytestmark = pytest.mark.sandbox

OWN, OTHER, THIRD = "123456789012", "222222222222", "333333333333"
SECRET = "hunter2-hunter2"


@pytest.fixture(scope="module")
def endpoint(empty_sandbox):
    endpoint = shell.endpoint(empty_sandbox.start())
    for iam in (client(endpoint, account, "iam") for account in (OTHER, THIRD)):
        iam.create_role(
            RoleName="audit", AssumeRolePolicyDocument=document(allow("sts:AssumeRole", None, {"AWS": OWN}))
        )
        iam.attach_role_policy(RoleName="audit", PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")
    secrets = client(endpoint, OTHER, "secretsmanager")
    for number in range(101):
        secrets.create_secret(Name=f"secret-{number}", SecretString=SECRET)
    return endpoint


@pytest.fixture
def read(empty_sandbox, endpoint):
    """Read both accounts, while `failure` may answer any call with an error's status and code."""
    caller = replace(empty_sandbox.caller(), config=botocore.config.Config(proxies={}))

    def reading(failure=lambda call: None, regions=("us-east-1",)):
        scope = live.AccountScope(regions)

        def answer(request, event_name, **_):
            if failed := failure(
                event_name.rpartition(".")[2] + " abroad" * (b"/eu-west-1/" in request.headers["Authorization"])
            ):
                error = f"<Error><Code>{failed[1]}</Code><Message>{failed[-1]}</Message></Error>"
                body = f"<Response><Errors>{error}</Errors>{error}</Response>".encode()
                raw = urllib3.HTTPResponse(io.BytesIO(body), preload_content=False)
                return botocore.awsrequest.AWSResponse(request.url, failed[0], {}, raw)
            return None

        caller.session.events.register("before-send", answer)
        try:
            return live.read(replace(caller), "audit", lambda own, _: dict.fromkeys([own, OTHER], scope), ())
        finally:
            caller.session.events.unregister("before-send", answer)

    return reading


def test_it_pages_retries_changes_nothing_and_keeps_no_secret(empty_sandbox, read, tmp_path):
    writes, calls = control.ask(empty_sandbox.folder.record())["writes"], Counter()

    def throttle_once(call):
        calls[call] += 1
        return (503, "RequestLimitExceeded") if call == "DescribeSubnets" and calls[call] == 1 else None

    responses = read(throttle_once)
    assert (responses.gaps, calls["DescribeSubnets"], calls["ListSecrets"]) == ([], 3, 3)
    assert sum(resource.kind.name == "secret" for resource in parse(responses).access.resources.values()) == 101
    assert control.ask(empty_sandbox.folder.record())["writes"] == writes
    snapshot.write(tmp_path / "all", responses)
    assert not any(SECRET in path.read_text() for path in tmp_path.rglob("*.json"))


@pytest.mark.parametrize(("call", "accounts"), [("DescribeNetworkAcls", [OWN, OTHER]), ("AssumeRole", [OTHER])])
def test_what_is_refused_is_a_gap(read, call, accounts):
    gaps = read(lambda name: (403, "AccessDenied") if name == call else None).gaps
    assert sorted(gap.account for gap in gaps) == accounts
    assert all("AccessDenied" in gap.reason for gap in gaps)


def test_an_answer_of_the_wrong_shape_is_a_gap(empty_sandbox):
    def listing(caller):
        yield "Vpcs", caller.one("ec2 describe_vpcs")["Networks"]

    [gap] = live.read_some(empty_sandbox.caller(), OWN, "us-east-1", [listing]).gaps
    assert "not as AWS documents it" in gap.reason


def test_every_enabled_region_is_read_unless_an_scp_closes_it(empty_sandbox, read):
    record = empty_sandbox.folder.record()
    clients.caller(record, "eu-west-1", account_id=OTHER).one("sqs create_queue", QueueName="abroad")

    def found(message):
        responses = read(lambda call: message and call.endswith("abroad") and (403, "AccessDenied", message), ())
        return [queue["QueueArn"].rpartition(":")[2] for queue in responses.items_of("Queues")], bool(responses.gaps)

    assert found(None) == (["abroad"], False)
    assert found("with an explicit deny in a service control policy") == ([], False)
    assert found("because no identity-based policy allows it") == ([], True)


def test_a_service_is_passed_over_only_where_botocore_says_that_it_is_not_offered(empty_sandbox):
    caller = empty_sandbox.caller()
    offered = [caller.in_region(region).is_offered("apprunner") for region in ("us-east-1", "sa-east-1", "xx-new-1")]
    assert offered == [True, False, True]


def test_anyones_accounts_are_read_with_the_standard_credentials(endpoint, tmp_path):
    user = User(tmp_path)
    keys = {"AWS_ACCESS_KEY_ID": f"SANDBOX0{OWN}", "AWS_PROFILE": "own", "AWS_CONFIG_FILE": str(tmp_path / "config")}
    user.variables = keys | dict.fromkeys(
        ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL_STS"), endpoint
    )
    user.variables["AWS_SECRET_ACCESS_KEY"] = record_at(endpoint).secret_key
    user.variables |= shell.proxy_exemptions(user.environment)
    (tmp_path / "config").write_text("[profile own]\nregion = us-east-1\n")
    (user.cwd / "owners.yaml").write_text(
        f"version: 1\nrole: audit\ntrusted: [{OWN}]\n"
        f"tenants: [{{name: red, accounts: [{THIRD}]}}, {{name: blue, accounts: [{OTHER}]}}]"
    )
    assert user.json("snapshot", "before", "--owners", "owners.yaml")["accounts"] == [OWN, OTHER, THIRD]
    assert user.json("verify", "--owners", "owners.yaml", "--snapshot", "before")["verdict"] == "holds"

    statement = {"Effect": "Allow", "Principal": {"AWS": THIRD}, "Action": "secretsmanager:*", "Resource": "*"}
    client(endpoint, OTHER, "secretsmanager").put_resource_policy(
        SecretId="secret-100", ResourcePolicy=json.dumps({"Statement": statement})
    )
    findings = user.json("verify", "--owners", "owners.yaml", status=1)["findings"]
    assert [finding["subject"].partition(";")[0] for finding in findings] == [
        f"red -> blue {verb} secret secret-100" for verb in ("change", "read")
    ]
