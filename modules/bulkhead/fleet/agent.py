"""The program that carries a rollout's orders to a host and reports on it (ansible/rollout/files/agent.py)."""

import json
from collections.abc import Mapping
from typing import Any

from bulkhead import folders

ARGUMENTS = ("-IS", "-")
"""The arguments with which the host's Python reads the program from standard input."""


def program(host: str | None, orders: Mapping[str, Any], **options: bool) -> bytes:
    """Return the agent with a call of its `main`, which describes the arguments."""
    ansible = folders.bundled() / "ansible"
    parts, find_jobs = [(ansible / "rollout" / "files" / "agent.py").read_text()], "list"
    if orders.get("find_jobs"):
        parts.append((ansible / "roles" / "gpu_host" / "module_utils" / "gpu_processes.py").read_text())
        find_jobs = "gpu_processes"
    request = json.dumps({"name": host, "orders": orders, **options})
    return "\n".join([*parts, f"main(json.loads({request!r}), {find_jobs})\n"]).encode()


def parse_report(status: int, output: str, errors: str) -> dict[str, Any]:
    """Return the agent's report. Raise ValueError, with the reason, if it gave none."""
    if status:
        cause = (errors or output).strip().rpartition("\n")[2]
        raise ValueError(cause or f"the command exited with {status}, and gave no reason")
    try:
        return dict(json.loads(output.strip().rpartition("\n")[2]))
    except (TypeError, ValueError):
        raise ValueError("its report makes no sense") from None
