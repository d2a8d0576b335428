"""Record what the pinned OpenTofu prints for a project, as a small file that tests can read.

    tools/record_terraform.py FOLDER                  writes FOLDER/plan.json, its first plan
    tools/record_terraform.py FOLDER NAME=VALUE...    applies it, and writes FOLDER/change.json, the plan for these
                                                      values of its variables; its `prior_state` is a state's JSON

A run costs about 15 CPU seconds whatever the project's size, so put many changes in one project, each in a module.
Providers without `assume_role` are in the account 222222222222.
"""

import json
import sys
from pathlib import Path
from typing import Any

from bulkhead.errors import BulkheadError
from bulkhead.progress import Progress
from bulkhead.sandbox.opentofu import jail

DEFAULT_ACCOUNT = "222222222222"
NOT_READ = ("planned_values", "relevant_attributes", "resource_drift", "output_changes", "timestamp")
"""Bulkhead reads none of these parts, which mostly repeat the others."""


def one_change_a_line(plan: dict[str, Any]) -> str:
    text = json.dumps({key: part for key, part in plan.items() if key not in NOT_READ}, separators=(",", ":"))
    return text.replace('{"address":', '\n{"address":') + "\n"


def record(folder: Path, variables: dict[str, str]) -> None:
    result = jail.run(folder, jail.TofuJob(DEFAULT_ACCOUNT, bool(variables), variables), Progress())
    for address, cause in result.failures.items():
        print(f"{address} was not applied: {cause}", file=sys.stderr)
    (folder / ("change.json" if variables else "plan.json")).write_text(one_change_a_line(result.plan))


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    try:
        record(Path(sys.argv[1]), dict(argument.split("=", 1) for argument in sys.argv[2:]))
    except BulkheadError as error:
        sys.exit(str(error))
