# SPDX-License-Identifier: GPL-3.0-or-later
"""Record a check that finds no change, or replay an earlier one. `bulkhead.fleet.controller.transcripts` says how."""

import json
from typing import Any

from ansible.plugins.action import ActionBase

from bulkhead.fleet.controller import inputs, replaying, transcripts, turns


class ActionModule(ActionBase):  # type: ignore[misc]
    """The argument `step` is `begin` and then `record`, or `load` and then `replay`."""

    _supports_check_mode = True
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        host, step = task_vars["inventory_hostname"], self._task.args["step"]
        report: dict[str, Any] = {}
        if step == "begin":
            # A secret that is rotated during the run must not be taken for the one that the run used.
            inputs.inventory.of(host)
        elif step == "record":
            configuration, cohort = str(task_vars["bulkhead_configuration"]), str(task_vars["bulkhead_cohort"])
            members = list(map(str, task_vars["ansible_play_hosts_all"]))
            report = {"obstacle": transcripts.record(host, configuration, cohort, members)}
        elif step == "load":
            replaying.prepare(host, json.loads(task_vars["bulkhead_settings"]["bulkhead_report"]), task_vars)
        else:
            with turns.given_up():
                if transcript := replaying.replay(host, task_vars["bulkhead_timeout"]):
                    report = {"configuration": transcript.configuration, "cohort": transcript.cohort}
        return {"changed": False, "bulkhead_report": json.dumps({step: report})}
