"""Pulumi's internals are used in one module, and these tests fail when the SDK moves any of them."""

import ast
import asyncio
import inspect
import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from unittest.mock import Mock

import pulumi
import pulumi_aws as aws
from pulumi import automation
from pulumi.runtime import resource, stack
from semver import VersionInfo

from bulkhead.deploy import pulumi_internals
from support.commands import REPOSITORY

PUBLIC_MODULES = {"pulumi": pulumi, "pulumi.automation": automation, "pulumi.runtime": pulumi.runtime}
UNDOCUMENTED_BUT_PUBLIC = {"pulumi.automation.events", "pulumi.automation.OnOutput"}


def internals_in(source):
    """Return the names of Pulumi's that some source uses, and that no public module exports."""
    used = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute):
            used.add(ast.unparse(node).replace("automation.", "pulumi.automation.", 1))

    def is_public(name):
        module = max((module for module in PUBLIC_MODULES if f"{name}.".startswith(f"{module}.")), key=len)
        member, *rest = name.removeprefix(module).lstrip(".").split(".")
        is_exported = not member or member in PUBLIC_MODULES[module].__all__ or name in UNDOCUMENTED_BUT_PUBLIC
        is_module = member and inspect.ismodule(getattr(PUBLIC_MODULES[module], member, None))
        return is_exported and not (is_module and rest) and not any(part.startswith("_") for part in rest)

    return {name for name in used if name.partition(".")[0] == "pulumi" and not is_public(name)}


def test_no_other_module_uses_them():
    sources = [*(REPOSITORY / "modules").rglob("*.py"), *(REPOSITORY / "stacks").glob("*.py")]
    texts = {path: text for path in sources if "pulumi" in (text := path.read_text())}
    users = {path.name: found for path, text in texts.items() if (found := internals_in(text))}
    assert "pulumi._types" in users.pop(Path(pulumi_internals.__file__).name)
    assert users == {}


def test_the_sdk_still_calls_what_is_patched():
    assert "_get_stack_trace()" in inspect.getsource(resource.register_resource)
    assert "log.debug(" in inspect.getsource(resource.register_resource)
    assert "await wait_for_rpcs()" in inspect.getsource(stack.run_pulumi_func)
    assert list(inspect.signature(stack.wait_for_rpcs).parameters) == ["await_all_outstanding_tasks"]


def test_an_update_runs_the_engine_once(tmp_path):
    command = Mock(spec=automation.PulumiCommand, version=VersionInfo(3, 125, 0))
    command.run.return_value = automation.CommandResult("", "", 0)
    ended = Mock()
    workspace = automation.LocalWorkspace(str(tmp_path), pulumi_command=command)
    lean = pulumi_internals.LeanStack("demo", workspace, after_command=ended)
    for operation in (lean.up, lean.refresh, lean.destroy):
        operation()
    assert [call.args[0][0] for call in command.run.call_args_list] == ["up", "refresh", "destroy"]
    assert ended.call_count == 3


def test_the_types_of_the_sdk_can_be_read():
    assert pulumi_internals.sdk_members("pulumi_aws.kms")["Key"] is aws.kms.Key
    assert pulumi_internals.property_types(aws.kms.Key)["keyId"] is str
    assert pulumi_internals.property_types(aws.ProviderAssumeRoleArgs)["roleArn"] is str
    assert pulumi_internals.unwrap_type(pulumi.Output[int]) is int


def test_a_program_runs_under_mocks():
    def program():
        pulumi.export("id", aws.kms.Key("key").id)

    monitor = pulumi_internals.MockMonitor(Mock(new_resource=lambda args: (f"{args.name}-id", {})))
    assert asyncio.run(pulumi_internals.run_under_mocks(program, monitor, "demo")) == {"id": "key-id"}


def run_lean(script):
    """Run a script in a new process, as the patches last as long as the process does."""
    prelude = "import asyncio, json, sys, pulumi; from bulkhead.deploy import lean; lean.begin()\n"
    done = subprocess.run([sys.executable, "-c", prelude + dedent(script)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_service_imports_only_the_resources_that_are_used_and_still_has_every_name():
    used, unused, names = run_lean("""
        import pulumi_aws as aws
        from pulumi_aws.ecr.get_image import GetImageResult
        found = [aws.ecr.Repository, aws.ecr.RepositoryEncryptionConfigurationArgs, aws.ecr.get_image,
                 aws.ecr.get_repository_output, aws.ecr.outputs.RepositoryEncryptionConfiguration]
        unused = "pulumi_aws.ecr.lifecycle_policy" in sys.modules
        from pulumi_aws.ecr import *
        print(json.dumps([list(map(callable, found)), unused, [name for name in vars(aws.ecr) if name[0] != "_"]]))
    """)
    assert (used, unused) == ([True] * 5, False)
    assert set(names) == {name for name in pulumi_internals.sdk_members("pulumi_aws.ecr") if name[0] != "_"}


def test_the_end_of_a_program_waits_for_every_output_and_reports_a_late_failure():
    assert run_lean("""
        async def slowly(value):
            await asyncio.sleep(0.01)
            return value

        async def main():
            seen = []
            await pulumi.runtime.stack.run_pulumi_func(
                lambda: [pulumi.Output.from_input(slowly(number)).apply(seen.append) for number in range(3)]
            )

            def fails_later():
                pulumi.Output.from_input(asyncio.Future())
                asyncio.get_running_loop().call_later(0.01, lambda: pulumi.Output.from_input(0).apply(lambda n: 1 / n))

            try:
                await pulumi.runtime.stack.run_pulumi_func(fails_later)
            except ZeroDivisionError:
                print(json.dumps(sorted(seen)))

        asyncio.run(main())
    """) == [0, 1, 2]
