"""Every command that gives a verdict reads the lab's Argo CD manifests."""

import pytest

from bulkhead.app.gitops import Manifests
from bulkhead.programs.manifest import KUBECTL
from bulkhead.progress import Progress
from bulkhead.spec import load
from support.clusters import GITOPS, fetch_programs, generated

pytestmark = pytest.mark.sandbox


def write_tree(folder, **edits):
    fetch_programs(KUBECTL)
    for name, text in (generated() | edits).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def reaching_b():
    project = "{kind: AppProject, metadata: {name: a}, spec: {destinations: [{name: b, namespace: '*'}]}}"
    return {"more.yaml": project}


def subjects(lab_file, **more):
    found = Manifests.of(lab_file, **more).check(lab_file.lab, Progress())
    return found and [finding.subject for finding in found.findings]


@pytest.mark.parametrize("command", [("preview",), ("report", "page.html", "--plan")])
def test_a_project_that_reaches_another_tenant_fails(user, command):
    user.write_lab(GITOPS)
    write_tree(load.load(user.cwd / "bulkhead.yaml").manifests, **reaching_b())
    found = user.json(*command, status=1)
    assert (found["verdict"], [finding["subject"] for finding in found["findings"]]) == ("violated", ["project a -> b"])


def test_a_tree_is_found_without_a_gitops_section_if_it_is_this_labs(tmp_path):
    write_tree(tmp_path / "deploy", **reaching_b(), **{".bulkhead.json": "{}"})
    plain = "".join(line for line in GITOPS.splitlines(keepends=True) if not line.startswith("gitops"))
    assert subjects(load.loads(plain, tmp_path / "bulkhead.yaml")) == ["project a -> b"]
    assert subjects(load.loads(plain.replace("name: demo", "name: other"), tmp_path / "other.yaml")) is None


def test_manifests_are_not_expected_for_a_cluster_that_is_still_to_be_made(tmp_path):
    lab_file = load.loads(GITOPS, tmp_path / "bulkhead.yaml")
    assert subjects(lab_file, pending_tenants=["a", "b"]) is None
    assert subjects(lab_file, pending_tenants=["b"]) == ["manifests platform/"]
    kustomization = generated()["platform/kustomization.yaml"].replace("  - tenants/b.yaml\n", "")
    write_tree(lab_file.manifests, **{"platform/kustomization.yaml": kustomization})
    assert (subjects(lab_file), subjects(lab_file, pending_tenants=["b"])) == (["cluster of b"], [])
