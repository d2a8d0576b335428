# SPDX-License-Identifier: GPL-3.0-or-later
"""Pipe files/agent.py to the host's Python, which takes one round trip and leaves nothing on its disk."""

import hashlib
import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from bulkhead.fleet import agent
from bulkhead.fleet.controller import transcripts, vaulted
from bulkhead.fleet.controller.connection import SessionConnection
from bulkhead.fleet.controller.executor import interpreter


class ActionModule(ActionBase):  # type: ignore[misc]
    """The task's arguments go to the agent, with the host's orders from the run's folder."""

    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        host = task_vars["inventory_hostname"]
        orders_file = Path(task_vars["bulkhead_run"], f"{hashlib.sha1(host.encode()).hexdigest()}.orders.json")
        orders = json.loads(orders_file.read_bytes()) if orders_file.exists() else {}
        program = agent.program(host, orders, **self._task.args)
        python = interpreter(self._templar.template(task_vars.get("ansible_python_interpreter")))
        done = self._low_level_execute_command(f"{python} {shlex.join(agent.ARGUMENTS)}", in_data=program)
        try:
            report = agent.parse_report(done["rc"], done["stdout"], done["stderr"])
        except ValueError as error:
            return {"failed": True, "msg": str(error)}
        if secret := report.pop("secret", None):  # It stays out of the result, which a callback may write to a log.
            transcripts.host_secrets[host] = str(secret)
        return {"changed": False, "bulkhead_report": json.dumps(report), **self._route()}

    def _route(self) -> dict[str, str]:
        """Return how to reach the host without Ansible, unless that could show a value from a vault."""
        if not isinstance(self._connection, SessionConnection) or vaulted.passwords():
            return {}
        route = self._connection.reusable_route
        return {"bulkhead_route": json.dumps(asdict(route))} if route else {}
