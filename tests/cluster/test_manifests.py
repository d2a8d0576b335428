"""The lab file's keys, the tree on disk, and the small decisions that need no cluster."""

import base64
import json
import subprocess
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from bulkhead.aws_client import Caller
from bulkhead.errors import InputError
from bulkhead.fleet.health.model import GpuHealth, Health, HealthProblem, HealthVerdict
from bulkhead.sandbox.cluster import hosts, nodes
from bulkhead.sandbox.cluster.folder import NodeRecord
from bulkhead.scheduling.kubernetes import eks, tree
from bulkhead.spec import load
from support.clusters import GITOPS, GPU, generated
from support.commands import REPOSITORY

POLICY, WORKLOADS = "tenants/a/cluster/gpu-policy.yaml", "tenants/a/workloads/kustomization.yaml"
SMALLER = GITOPS.replace('cluster: {repositories: ["https', 'cluster: {gpus_per_pod: 2, repositories: ["https')


def with_cluster(settings):
    return f"{GITOPS}  - {{name: d, cidr: 10.40.0.0/16, cluster: {settings}}}\n"


@pytest.mark.parametrize(
    ("refused", "allowed", "reason"),
    [
        ("{namespaces: [{name: dev}]}", "{namespaces: [{name: d-ev}]}", "only d and d-\\*; write d-dev"),
        ("{namespaces: [{name: d}, {name: d}]}", "{namespaces: [{name: d}]}", "duplicate namespace"),
        ("{repositories: ['https://git.example/*']}", "{repositories: ['ssh://git@git.example:22/d']}", "no wildcard"),
        ("{repositories: ['https://me:pw@git.example/d']}", "{repositories: ['https://git.example/d']}", "or password"),
    ],
)
def test_the_lab_files_keys(refused, allowed, reason):
    with pytest.raises(InputError, match=reason):
        load.loads(with_cluster(refused))
    assert "tenants/d/kustomization.yaml" in generated(with_cluster(allowed))


def test_only_a_tenant_with_gpu_nodes_has_an_approved_namespace_by_default():
    for hosts_are, label, quota in (("kubernetes", "approved", "24"), ("slurm", "none", "0")):
        files = generated(GITOPS.replace("{name: a,", f"{{name: a, gpu_hosts: {{count: 3, scheduler: {hosts_are}}},"))
        documents = list(yaml.safe_load_all(files["tenants/a/cluster/namespaces.yaml"]))
        assert [document["metadata"]["labels"]["bulkhead/gpus"] for document in documents[::3]] == ["none", label]
        assert [document["spec"]["hard"][f"requests.{GPU}"] for document in documents[1::3]] == ["0", quota]
    assert not any("/c/" in name or name.endswith("/c.yaml") for name in files)


def test_a_name_that_yaml_would_take_for_something_else_stays_text():
    files = generated(GITOPS.replace("{name: a,", "{name: 'no',").replace("gitops: {", "gitops: {revision: '1.10', "))
    secret, project, application = yaml.safe_load_all(files["platform/tenants/no.yaml"])
    assert secret["stringData"]["name"] == project["metadata"]["name"] == "no"
    assert application["spec"]["source"]["targetRevision"] == "1.10"
    assert all(list(yaml.safe_load_all(text)) for text in files.values())


def test_a_tree_follows_the_lab_and_keeps_what_people_wrote(tmp_path):
    assert len(tree.write(tmp_path, generated()).written) == len(generated())
    assert tree.write(tmp_path, generated()) == tree.TreeChanges()
    for name in (POLICY, WORKLOADS, "tenants/b/notes.md"):
        (tmp_path / name).write_text("mine")
    assert tree.write(tmp_path, generated()) == tree.TreeChanges(edited=[POLICY])

    for _ in range(2):
        assert tree.write(tmp_path, generated(SMALLER)) == tree.TreeChanges(conflicts=[POLICY])
    proposal = tmp_path / f"{POLICY}.new"
    assert proposal.read_text() == generated(SMALLER)[POLICY]
    proposal.unlink()
    assert tree.write(tmp_path, generated(SMALLER)) == tree.TreeChanges(edited=[POLICY])

    (tmp_path / "platform/tenants/b.yaml").write_text("mine")
    without_b = "\n".join(line for line in SMALLER.splitlines() if "name: b" not in line)
    changes = tree.write(tmp_path, generated(without_b))
    assert (changes.conflicts, "platform/kustomization.yaml" in changes.written) == (["platform/tenants/b.yaml"], True)
    assert sorted(path.name for path in (tmp_path / "tenants/b").iterdir()) == ["notes.md", "workloads"]
    assert {(tmp_path / name).read_text() for name in (POLICY, WORKLOADS, "platform/tenants/b.yaml")} == {"mine"}


def test_a_tree_of_the_first_release_is_upgraded_and_keeps_its_edits(tmp_path):
    archive = REPOSITORY / "tests/cluster/stored/manifests-63e73ea.tar.gz"
    subprocess.run(["tar", "-xzf", archive, "-C", tmp_path, "--no-same-owner"], check=True)
    untouched, edited = (f"tenants/{name}/cluster/device-plugin.yaml" for name in "ab")
    (tmp_path / edited).write_text(mine := (tmp_path / edited).read_text() + "# mine\n")
    changes = tree.write(tmp_path, wanted := generated())
    assert (untouched in changes.written, changes.conflicts, changes.removed) == (True, [edited], [])
    assert {name: (tmp_path / name).read_text() for name in wanted} == wanted | {edited: mine}
    assert (tmp_path / f"{edited}.new").read_text() == wanted[edited]


@pytest.mark.parametrize("ledger", ["{", '{"format": 2}', '{"format": 1, "files": {"../other": "0"}}'])
def test_a_damaged_ledger_changes_nothing(tmp_path, ledger):
    (tmp_path / tree.LEDGER).write_text(ledger)
    with pytest.raises(InputError, match=r"damaged|newer"):
        tree.write(tmp_path, generated())
    assert [path.name for path in tmp_path.iterdir()] == [tree.LEDGER]


def test_the_stand_in_registers_a_node_as_the_role_does():
    templates = REPOSITORY / "ansible/roles/eks_node/templates"
    node = NodeRecord("gpu-0", "zone", "p5.48xlarge", "${INSTANCE_ID}", 8)
    registered = nodes.registration(node, nodes.UNSAMPLED, datetime.now(UTC)).model_dump(
        by_alias=True, exclude_none=True
    )
    taints = (templates / "kubelet.yaml.j2").read_text().partition("registerWithTaints:")[2]
    assert yaml.safe_load(taints) == registered["spec"]["taints"]
    labels = (templates / "kubelet.service.j2").read_text().partition("--node-labels=")[2].split()[0].split(",")
    assert {f"{k}={v}" for k, v in registered["metadata"]["labels"].items() if "kubernetes.io" not in k} == set(labels)


def test_a_node_offers_the_gpus_and_slices_that_can_be_used():
    def gpu(number, *severities):
        return GpuHealth(
            f"GPU-{number}", "H100", None, tuple(HealthProblem("xid", severity, "") for severity in severities)
        )

    def usable(*codes):
        gpus = (
            gpu(0),
            gpu(1, HealthVerdict.DEGRADED),
            gpu(2, HealthVerdict.FAILED),
            gpu(3, HealthVerdict.UNKNOWN),
            gpu(4),
        )
        listing = (
            "GPU 0: H100 (UUID: GPU-0)\nGPU 4: H100 (UUID: GPU-4)\n" + "  MIG 3g.40gb  Device  0: (UUID: MIG-0)\n" * 2
        )
        problems = tuple(HealthProblem(code, HealthVerdict.FAILED, "") for code in codes)
        return hosts.usable(Health(HealthVerdict.FAILED, None, gpus, (), problems), listing)

    assert usable("service-inactive") == {GPU: 2, "nvidia.com/mig-3g.40gb": 2}
    assert usable("fabric-manager") == {GPU: 0}


def test_an_eks_token_is_the_one_that_the_aws_cli_makes():
    from awscli.customizations.eks import get_token

    keys = {"aws_access_key_id": "KEY", "aws_secret_access_key": "secret", "aws_session_token": "session"}
    session = get_token.botocore.session.Session()
    sts = session.create_client("sts", "eu-west-1", endpoint_url="https://sts.eu-west-1.amazonaws.com", **keys)
    get_token.STSClientFactory(session)._register_k8s_aws_id_handlers(sts)

    def read(token):
        url = urlsplit(base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode())
        return url.netloc, parse_qs(url.query)

    pairs = (
        (
            read(eks.token(Caller(None, "eu-west-1", keys), "demo-a")),
            read(get_token.TokenGenerator(sts).get_token("demo-a")),
        )
        for _ in range(5)
    )
    ours, theirs = next(pair for pair in pairs if pair[0][1]["X-Amz-Date"] == pair[1][1]["X-Amz-Date"])
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)
