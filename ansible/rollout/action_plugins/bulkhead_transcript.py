# SPDX-License-Identifier: GPL-3.0-or-later
"""Record a check that finds no change, or replay an earlier one. `bulkhead.fleet.controller.transcripts` says how."""

import json
from typing import Any

from ansible.plugins.action import ActionBase

from bulkhead.fleet.controller import inputs, transcripts, turns


class ActionModule(ActionBase):  # type: ignore[misc]
    """The argument `step` is `begin`, `record` or `replay`. The last two take the host's `secret`."""

    _supports_check_mode = True
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        host, step = task_vars["inventory_hostname"], self._task.args["step"]
        secret = str(self._task.args.get("secret") or "")
        report: dict[str, Any] = {}
        if step == "begin":
            # A secret that is rotated during the run must not be taken for the one that the run used.
            inputs.inventory.of(host)
        elif step == "record" and secret:
            configuration, cohort = task_vars["bulkhead_configuration"], task_vars["bulkhead_cohort"]
            report = {"obstacle": transcripts.record(host, secret, str(configuration), str(cohort))}
        elif step == "record":
            report = {"obstacle": "no rollout has given the host the secret that protects a transcript"}
        elif secret and (transcript := transcripts.load(host, secret)):
            with turns.given_up():
                if transcripts.replay(transcript, task_vars["bulkhead_timeout"]):
                    report = {"configuration": transcript.configuration, "cohort": transcript.cohort}
        return {"changed": False, "bulkhead_report": json.dumps({step: report})}
