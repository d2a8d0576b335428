"""Verify the everyday changes through the public API, and print the rates: cd tests && python -m changes.verdicts"""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import bulkhead

from .pulumi_project.everyday import CHANGES

PULUMI, TERRAFORM = (Path(__file__).with_name(f"{tool}_project") for tool in ("pulumi", "terraform"))
BY_NAME = {change.name: change for change in CHANGES}
TERRAFORM_PLAN = json.loads((TERRAFORM / "plan.json").read_bytes())
TWINS = list(TERRAFORM_PLAN["configuration"]["root_module"]["module_calls"])
_TENANT = re.compile(r"(?:vision|speech)-(\d+)")


def verify_pulumi(folder: Path):
    """Return one report on all the changes. Each change's tenants have its number after their names."""
    tenants = [
        {"name": f"{team}-{change.number}", "accounts": accounts}
        for change in CHANGES
        for team in ("vision", "speech")
        if (accounts := [account for name, account in change.account_ids.items() if name.startswith(team)])
    ]
    trusted = [change.account_ids["management"] for change in CHANGES if "management" in change.account_ids]
    (owners := folder / "owners.yaml").write_text(json.dumps({"version": 1, "tenants": tenants, "trusted": trusted}))
    return bulkhead.read_pulumi(PULUMI, owners=owners).verify()


def findings_by_change(report) -> dict[str, list[Any]]:
    """Return each change's findings: those about its tenants' resources, and about the powers that its tenants hold."""
    found = {name: [] for name in BY_NAME}
    for finding in report.findings:
        owners = (finding.target, finding.source)[:: -1 if finding.rule == "delegated-access" else 1]
        numbers = [int(tenant[1]) for owner in owners if (tenant := _TENANT.fullmatch(owner))]
        assert numbers, f"no change accounts for this finding: {finding.summary}"
        found[CHANGES[numbers[0]].name].append(finding)
    return found


def verify_twin(name: str, folder: Path):
    """Return the report on the recorded plan, as it would be if the project had only this module."""
    address, configuration = f"module.{name}", TERRAFORM_PLAN["configuration"]
    looked_up = TERRAFORM_PLAN["prior_state"]["values"]["root_module"]["child_modules"]
    state = {"root_module": {"child_modules": [module for module in looked_up if module["address"] == address]}}
    calls = {"module_calls": {name: configuration["root_module"]["module_calls"][name]}}
    changes = [change for change in TERRAFORM_PLAN["resource_changes"] if change["address"].startswith(f"{address}.")]
    plan = TERRAFORM_PLAN | {
        "resource_changes": changes,
        "prior_state": TERRAFORM_PLAN["prior_state"] | {"values": state},
        "configuration": configuration | {"root_module": calls},
    }
    (path := folder / f"{name}.json").write_text(json.dumps(plan))
    return bulkhead.read_terraform(path, owners=TERRAFORM / "owners.yaml").verify()


def verdict_of(findings: Iterable[Any]) -> str:
    doubts = {finding.unknown for finding in findings}
    return "violated" if False in doubts else "unknown" if doubts else "holds"


def print_rates(tool: str, findings: dict[str, list[Any]]) -> None:
    for label, is_harmful in (("harmful", True), ("harmless", False)):
        verdicts = Counter(
            verdict_of(found) for name, found in findings.items() if BY_NAME[name].is_harmful == is_harmful
        )
        rates = (
            f"{word} {verdicts[word]} ({verdicts[word] / verdicts.total():.0%})"
            for word in ("violated", "unknown", "holds")
        )
        print(f"{tool}, {verdicts.total()} {label} changes: {', '.join(rates)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        whole = verify_pulumi(Path(scratch))
        print_rates("Pulumi", findings_by_change(whole))
        print_rates("Terraform", {name: verify_twin(name, Path(scratch)).findings for name in TWINS})
    counts = vars(whole.coverage)
    print(f"Unmodelled: {counts['unmodelled']} of the Pulumi project's {sum(counts.values())} resources")
