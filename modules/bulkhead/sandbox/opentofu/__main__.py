"""Inside the jail: unpack the project from standard input, do the job, and print its result as JSON.

The arguments are the path of the root module in the archive, and the job as JSON. A refusal is one line on stderr.
"""

import json
import os
import re
import secrets
import subprocess
import sys
import tarfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bulkhead import processes
from bulkhead.programs import manifest
from bulkhead.sandbox import control, shell
from bulkhead.sandbox.adapter.launch import PROVIDER_SETTINGS
from bulkhead.sandbox.folder import SandboxFolder, SandboxRecord
from bulkhead.sandbox.opentofu import overrides
from bulkhead.sandbox.opentofu.jail import OPENTOFU, PROVIDER, WORK, TofuJob, TofuResult
from bulkhead.sandbox.opentofu.project import code_files
from bulkhead.waiting import wait_until

_REGION = "us-east-1"
_PORT = 4566  # The network is the jail's own. A queue's URL has the port in it, and should be the same in each run.
_REGISTRIES = ("registry.opentofu.org", "registry.terraform.io")
_PLAN_FILE = str(WORK / "plan")
_CALL_AND_CODE = re.compile(r"operation error [\w ]+: (\w+),.*?(?:api error |RequestID: [\w-]*, )(\w+):", re.S)
_ENCRYPTS_STATE = re.compile(rb'\bkey_provider\b|\bmethod"?\W+external\b')


def main(root: Path, job: TofuJob) -> TofuResult:
    folder = _start_sandbox()
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
        archive.extractall(WORK / "project", filter="data")
    os.chdir(root)
    if any(_ENCRYPTS_STATE.search(path.read_bytes()) for path in code_files(root)):
        sys.exit("it encrypts its state, with keys or programs that a sandbox does not have")
    _offer_provider()
    overrides.keep_state_here(root)
    _require(_tofu("init", "-json", "-input=false"))
    configuration = json.loads(_require(_tofu("show", "-json", "-config")))

    if not wait_until(lambda: folder.record().listening, timeout=120, interval=0.05):
        sys.exit("the sandbox did not start")
    record = folder.record()
    os.environ.update(shell.aws_variables(folder, record, _REGION, "", job.default_account))
    os.environ.update(shell.s3_control_variables(record), AWS_MAX_ATTEMPTS="2")
    asked = overrides.point_at_sandbox(root, configuration, record.secret_key)

    errors = _errors(_tofu("apply", "-json", "-input=false", "-auto-approve")) if job.applies else []
    variables = [f"-var={name}={value}" for name, value in job.later_variables.items()]
    planning = ["plan", "-json", "-input=false", f"-out={_PLAN_FILE}", *variables]
    if (planned := _tofu(*planning)).returncode:
        if not Path("terraform.tfstate").exists():
            _require(planned)
        # The sandbox may have made a resource that it cannot describe. The rest can still be judged.
        errors += _errors(planned) or [{"summary": "it could not be read back"}]
        _require(_tofu(*planning, "-refresh=false"))
    plan = json.loads(_require(_tofu("show", "-json", _PLAN_FILE))) | {"configuration": configuration}
    failures = {error.get("address", ""): _cause(error) for error in reversed(errors)}
    return TofuResult(plan, _take_accounts(plan, asked), failures)


def _start_sandbox() -> SandboxFolder:
    """Start a server that applies no policy, so that a provider can assume a role that the project does not make."""
    folder = SandboxFolder(WORK / "sandbox")
    folder.write_record(SandboxRecord(secrets.token_hex(16), _PORT))
    environment = {**os.environ, **control.SERVER_SETTINGS, control.PERMISSIONS_VARIABLE: "off"}
    command = [sys.executable, "-Pm", control.SERVER_MODULE, str(folder.path)]
    processes.start(command, environment=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return folder


def _offer_provider() -> None:
    """Make the pinned provider the only one that can be installed.

    Its package is a script that starts it, as every command of OpenTofu's would otherwise hash more than a gigabyte.
    """
    version = manifest.programs()[manifest.AWS_PROVIDER].version
    platform = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)
    for registry in _REGISTRIES:
        script = WORK / "mirror" / registry / "hashicorp/aws" / version / f"linux_{platform}" / PROVIDER.name
        script.parent.mkdir(parents=True)
        script.write_text(f"#!/bin/sh\nexec {PROVIDER}\n")
        script.chmod(0o700)
    (WORK / ".tofurc").write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{WORK}/mirror" }}\n}}\n')


def _tofu(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in (os.environ | PROVIDER_SETTINGS).items() if value}
    return processes.run([OPENTOFU, *arguments], environment=environment)


def _require(done: subprocess.CompletedProcess[bytes]) -> bytes:
    """Return what a command printed, or end with its first error if it failed."""
    if done.returncode:
        cause = next(map(_cause, _errors(done)), "run it yourself to see why")
        sys.exit(f"`tofu {done.args[1]}` failed with no network, no state and only the AWS provider: {cause}")
    return done.stdout


def _errors(done: subprocess.CompletedProcess[bytes]) -> list[dict[str, Any]]:
    messages = (json.loads(line) for line in done.stdout.splitlines() if line.startswith(b'{"@level":"error"'))
    return [message["diagnostic"] for message in messages if "diagnostic" in message]


def _cause(error: dict[str, Any]) -> str:
    """Return an error's kind and place. The rest of its text is left out, as it may quote a secret value."""
    call = _CALL_AND_CODE.search(f"{error['summary']} {error.get('detail')}")
    opening = re.split(r"""[:,(\["'\n]""", error["summary"])[0].strip()
    kind = f"{call[1]} answered {call[2]}" if call else opening or "a value is not valid"
    provider = re.search(r"provider\s+([\w./-]+/[\w-]+)", error.get("detail", "")) if "provider" in kind else None
    place = error.get("range")
    where = f" at {place['filename']}:{place['start']['line']}" if place else ""
    return kind + (f" ({provider[1]})" if provider else "") + where


def _take_accounts(plan: dict[str, Any], providers: list[str]) -> dict[str, str]:
    """Remove the data sources that the overrides added, and return the account that each has found."""
    resources = plan.get("prior_state", {}).get("values", {}).get("root_module", {}).get("resources", [])
    added = {entry["name"]: entry for entry in resources if entry["name"].startswith(overrides.CALLER_PREFIX)}
    resources[:] = [entry for entry in resources if entry["name"] not in added]
    numbered = ((int(name.removeprefix(overrides.CALLER_PREFIX)), entry) for name, entry in added.items())
    return {providers[number]: entry["values"]["account_id"] for number, entry in numbered}


json.dump(asdict(main(WORK / "project" / sys.argv[1], TofuJob(**json.loads(sys.argv[2])))), sys.stdout)
