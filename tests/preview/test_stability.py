"""What must stay as it is when tenants come and go, and when the code is rearranged."""

import shutil
from pathlib import Path

from bulkhead.deploy import plan
from bulkhead.deploy.program import PulumiProgram
from bulkhead.preview.compare import compare
from bulkhead.spec import names
from support.commands import REPOSITORY
from support.edits import EDITS, TENANT, apply
from support.labs import edited

NAMES = Path(__file__).with_name("resource_names.txt")


def test_a_new_tenant_changes_nothing_of_another_or_of_the_platform(user, bundled):
    user.write_lab(edited(bundled.text, *EDITS["new-tenant"][1:]))
    found = user.json("preview", "--base-lab", bundled.path)
    assert {resource["op"] for resource in found["resources"]} == {"create"}
    elsewhere = [resource for resource in found["resources"] if names.stack_owner(resource["stack"]) != "extra"]
    assert [(resource["type"], resource["name"]) for resource in elsewhere] == [("organizations.Account", "extra")]
    assert {"extra" in (access["source"], access["target"]) for access in found["access"]["gained"]} == {True}
    assert found["access"]["lost"] == []


def test_nor_does_one_that_goes(user, bundled):
    first = bundled.text[bundled.text.index("  - name: tenant-a") : bundled.text.index("  - name: tenant-b")]
    user.write_lab(edited(bundled.text, first, ""))
    found = user.json("preview", "--base-lab", bundled.path, status=1)
    assert {resource["op"] for resource in found["resources"]} == {"delete"}
    elsewhere = [resource for resource in found["resources"] if names.stack_owner(resource["stack"]) != "tenant-a"]
    assert [(resource["type"], resource["name"]) for resource in elsewhere] == [("organizations.Account", "tenant-a")]
    assert {"tenant-a" in (access["source"], access["target"]) for access in found["access"]["lost"]} == {True}
    assert {finding["rule"] for finding in found["findings"]} == {"data-loss"}
    assert "`bulkhead tenant remove` has been run for tenant-a" in found["notes"][0]


def test_the_bundled_lab_keeps_its_resource_names(planned, tmp_path):
    lines = NAMES.read_text().splitlines()
    urns = (resource.urn.removeprefix("urn:pulumi:").split("::", 3) for resource in planned)
    now = sorted(f"{stack} {types} {name}" for stack, _, types, name in urns)
    comments = [line for line in lines if line.startswith("#")]
    (tmp_path / NAMES.name).write_text("\n".join([*comments, *now, ""]))
    assert now == lines[len(comments) :], f"alias what was renamed, and then copy {tmp_path / NAMES.name} to {NAMES}"


def test_a_renamed_component_is_made_anew_only_without_an_alias(planned, bundled, tmp_path):
    shutil.copytree(REPOSITORY / "stacks", tmp_path / "stacks")
    apply(tmp_path, *EDITS["renamed-with-alias"])
    apply(tmp_path, TENANT, "merge(here, former)", 'merge(here, former if tenant.name == "tenant-a" else None)')

    renamed = plan.resources(bundled, PulumiProgram(tmp_path))
    assert {names.stack_owner(resource.stack) for resource in renamed if "VpcLogs" in resource.urn} == {
        "tenant-a",
        "tenant-b",
    }
    operations = compare(planned, renamed)
    assert {names.stack_owner(operation.stack) for operation in operations} == {"tenant-b"}
    assert [operation.op for operation in operations if operation.type == "ec2.FlowLog"] == ["create", "delete"]
    assert [operation.label for operation in operations if operation.loses_data] == [
        "tenant-b/cloudwatch.LogGroup/flow-logs"
    ]
