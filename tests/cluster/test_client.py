"""How the Kubernetes client is set up, against a small HTTPS server on loopback."""

import itertools
import json
import socket
import ssl
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from kubernetes import client

from bulkhead.errors import BulkheadError
from bulkhead.sandbox.cluster import logins
from bulkhead.sandbox.cluster.folder import ClusterFolder, ClusterRecord
from bulkhead.scheduling.kubernetes import api as api_module
from bulkhead.scheduling.kubernetes.api import ClusterClient, ClusterError

SECRET = "secret-7f3a9c"
NO_PODS = json.dumps({"items": []})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        status, body, headers = self.server.answer
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def new_certificate(path):
    logins.write(folder := ClusterFolder(path), ClusterRecord(0, "", (), logins.new_tokens()))
    return folder


@pytest.fixture
def server(tmp_path):
    folder, context = new_certificate(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder.certificate, folder.key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.authority = f"https://127.0.0.1:{server.server_port}", folder.certificate.read_text()
        server.tokens, server.answer = [], (200, NO_PODS, {})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def silent():
    """The address of a socket that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def list_pods(api):
    return api.core.list_pod_for_all_namespaces().items


def failure_of(api):
    with pytest.raises(ClusterError) as failure:
        list_pods(api)
    assert SECRET not in "".join(traceback.format_exception(failure.value))
    return failure.value


def test_each_request_has_a_fresh_token_and_ignores_the_users_settings(server, silent, monkeypatch):
    for variable in ("HTTPS_PROXY", "https_proxy", "ALL_PROXY"):
        monkeypatch.setenv(variable, f"http://{silent}")
    for variable in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(variable, raising=False)
    # This is what `load_kube_config` and `load_incluster_config` leave behind in a program that also uses Bulkhead.
    theirs = client.Configuration(host=f"https://{silent}", api_key={"BearerToken": "Bearer theirs"})
    monkeypatch.setattr(client.Configuration, "_default", theirs)
    numbers = itertools.count()
    api = ClusterClient(server.url, server.authority, lambda: f"token-{next(numbers)}")
    assert list_pods(api) == list_pods(api) == []
    assert server.tokens == ["Bearer token-0", "Bearer token-1"]


def test_only_the_clusters_own_authority_is_trusted(server, tmp_path):
    another = new_certificate(tmp_path / "another").certificate.read_text()
    assert "certificate verify failed" in str(failure_of(ClusterClient(server.url, another, lambda: SECRET)))
    assert server.tokens == []
    for authority in ("", "not a certificate"):
        with pytest.raises(BulkheadError, match="is not a certificate"):
            ClusterClient(server.url, authority, lambda: SECRET)


@pytest.mark.parametrize(
    ("answer", "code", "message"),
    [
        ((403, json.dumps({"message": "pods is forbidden"}), {}), 403, "the cluster refused: pods is forbidden"),
        ((429, "<html>", {"Retry-After": "1"}), 429, "answered with status 429"),
        ((307, "", {"Location": "/elsewhere"}), 307, "answered with status 307"),
        ((200, "{", {}), None, "is not JSON"),
        ((200, "{", {"Content-Length": "100"}), None, "does not answer"),
        ((200, json.dumps({"items": [{"kind": [SECRET]}]}), {}), None, "V1Pod.kind that its client cannot read"),
    ],
)
def test_a_bad_answer_is_an_error_with_no_secret_in_it_and_is_not_retried(server, answer, code, message):
    server.answer = answer
    error = failure_of(ClusterClient(server.url, server.authority, lambda: SECRET))
    assert (error.code, len(server.tokens)) == (code, 1)
    assert message in str(error)


def test_a_malformed_token_is_not_quoted(server):
    assert "malformed" in str(failure_of(ClusterClient(server.url, server.authority, lambda: f"{SECRET}\n")))


def test_a_server_that_never_answers_times_out(server, silent, monkeypatch):
    monkeypatch.setattr(api_module, "_REQUEST_SECONDS", 0.05)
    assert "timed out" in str(failure_of(ClusterClient(f"https://{silent}", server.authority, lambda: SECRET)))


def test_a_watch_gives_typed_objects_until_the_server_has_forgotten_its_version(server):
    added = {"type": "ADDED", "object": {"metadata": {"name": "web", "resourceVersion": "2"}}}
    expired = {"type": "ERROR", "object": {"code": 410, "reason": "Expired", "message": "too old"}}
    server.answer = (200, f"{json.dumps(added)}\n{json.dumps(expired)}\n", {})
    api = ClusterClient(server.url, server.authority, lambda: SECRET)
    events = api.watch(api.core.list_pod_for_all_namespaces, since="1")
    kind, pod = next(events)
    assert (kind, pod.metadata.name) == ("ADDED", "web")
    with pytest.raises(ClusterError, match="too old") as failure:
        next(events)
    assert failure.value.code == 410
