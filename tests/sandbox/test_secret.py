"""Only those who have a sandbox's own secret get in. Each refusal has its twin that works."""

import http.client
import os
import socket
import stat
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import botocore.auth
import psutil
import pytest
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from bulkhead import processes
from bulkhead.errors import BulkheadError
from bulkhead.sandbox import control
from bulkhead.sandbox.folder import SandboxRecord
from bulkhead.sandbox.shell import endpoint
from support.changes import allow
from support.commands import client, client_with
from support.permissions import Organization, outcome

NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can open a socket as another user")


@pytest.fixture(scope="module")
def org(empty_sandbox):
    return Organization(empty_sandbox)


def socket_of(user):
    own = os.geteuid()
    os.seteuid(user or own)
    try:
        return socket.socket()
    finally:
        os.seteuid(own)


def status_of(method, url, body=None, headers=(), user=None):
    parts = urlsplit(url)
    with socket_of(user) as connected:
        connected.connect((parts.hostname, parts.port))
        connection = http.client.HTTPConnection(parts.netloc)
        connection.sock = connected
        connection.request(method, f"{parts.path}?{parts.query}", body, dict(headers))
        return connection.getresponse().status


def signed_upload(org, url, body):
    request = AWSRequest("PUT", url, data=body)
    keys = Credentials(f"SANDBOX0{org.red}", org.record.secret_key)
    botocore.auth.S3SigV4Auth(keys, "s3", "us-east-1").add_auth(request)
    return request.headers.items()


def test_only_the_sandboxs_own_secret_signs_for_an_administrator(org):
    variables = org.sandbox.variables("management")
    key, secret, token = (
        variables[f"AWS_{field}"] for field in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    )
    secrets = (secret, "sandbox", SandboxRecord("another sandbox's token").secret_key)
    tried = [outcome(client_with(org.endpoint, (key, value, token), "iam").list_roles) for value in secrets]
    assert tried == ["ok", "SignatureDoesNotMatch", "SignatureDoesNotMatch"]
    assert f"aws_secret_access_key = {secret}\n" in (org.sandbox.folder.path / "aws-config").read_text()
    assert token != secret, "a presigned URL shows the session token"


def test_a_presigned_url_is_good_only_for_what_was_signed(org):
    bucket, s3 = org.bucket(org.red), client(org.endpoint, org.red, "s3", signature_version="s3v4")
    url, too_long = (
        s3.generate_presigned_url("put_object", {"Bucket": bucket, "Key": "new"}, seconds) for seconds in (60, 10**6)
    )
    assert status_of("PUT", url, headers={"x-amz-copy-source": f"{bucket}/file"}) == 403
    assert status_of("PUT", too_long, b"mine") == 400
    assert status_of("PUT", url, b"mine") == 200


def test_a_signature_is_good_only_for_its_body_and_its_time(org, monkeypatch):
    url = f"{org.endpoint}/{org.bucket(org.red)}/new"
    assert [status_of("PUT", url, content, signed_upload(org, url, b"mine")) for content in (b"mine", b"your")] == [
        200,
        400,
    ]
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: datetime.now(UTC) - timedelta(minutes=16))
    assert status_of("PUT", url, b"mine", signed_upload(org, url, b"mine")) == 403


@as_root
def test_a_public_bucket_is_closed_to_the_machines_other_users(org):
    public = org.bucket(org.red, lambda arn: [allow("s3:GetObject", f"{arn}/*", "*")])
    assert [status_of("GET", f"{org.endpoint}/{public}/file", user=who) for who in (None, NOBODY)] == [200, 403]


@pytest.mark.parametrize("path", ["/moto-api/data.json", "/favicon.ico", "/latest/meta-data/iam/security-credentials/"])
def test_motos_own_routes_are_off(org, path):
    assert status_of("GET", org.endpoint + path) == 501


def test_the_secrets_are_on_no_command_line_and_in_a_private_folder(org):
    org.sandbox.folder.path.chmod(0o755)
    org.sandbox.start()
    assert stat.S_IMODE(org.sandbox.folder.path.stat().st_mode) == 0o700
    lines = " ".join(" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))
    assert str(org.sandbox.folder.path) in lines
    assert [value for value in (org.record.token, org.record.secret_key) if value in lines + repr(org.record)] == []


@as_root
def test_the_token_is_not_sent_to_a_user_who_has_the_port_of_a_server_that_has_ended(org):
    record = org.sandbox.start()
    processes.end(org.sandbox.process())
    with socket_of(NOBODY) as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        other.bind((control.HOST, record.port))
        other.listen()
        with pytest.raises(BulkheadError, match="not running"):
            control.changes(record, None)
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    org.sandbox.start()
    assert control.changes(record, None)[1] is None


def test_a_server_of_an_earlier_bulkhead_is_restarted(org, monkeypatch):
    first = org.sandbox.start().pid
    assert org.sandbox.start().pid == first
    monkeypatch.setattr(control, "PROTOCOL_VERSION", control.PROTOCOL_VERSION + 1)
    assert org.sandbox.start().pid != first


def test_with_permissions_off_a_caller_still_needs_the_secret(org, monkeypatch):
    org.sandbox.stop()
    monkeypatch.setenv(control.PERMISSIONS_VARIABLE, "off")
    address = endpoint(org.sandbox.start())
    try:
        assert outcome(org.role(org.red).aws("iam").list_roles) == "ok"
        guess = client_with(address, (f"SANDBOX0{org.red}", "sandbox", None), "iam")
        assert outcome(guess.list_roles) == "SignatureDoesNotMatch"
        assert status_of("PUT", f"{address}/unsigned") == status_of("GET", f"{address}/") == 403
    finally:
        org.sandbox.stop()
