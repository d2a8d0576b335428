"""An Ansible module that keeps a systemd unit enabled, and running on its present files.

A handler's restart is forgotten when a run is killed. Comparing times finds it again on the next run.
"""

import time
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: current_service
short_description: Enable and start a unit, and restart it if it is older than its files
options:
  name: {description: The unit., type: str, required: true}
  files: {description: Files that the unit reads when it starts., type: list, elements: path, default: []}
  enable: {description: Whether to have it start at boot. False leaves that as it is., type: bool, default: true}
  start: {description: Whether to have it run now. False leaves that as it is., type: bool, default: true}
  conditional:
    description: Accept a unit that systemd skips because of the unit's own Condition settings.
    type: bool
    default: false
"""

PROPERTIES = "ActiveState,UnitFileState,InactiveExitTimestampMonotonic,ConditionResult,ConditionTimestampMonotonic"


class Unit:
    """The unit that the task names."""

    def __init__(self, module: AnsibleModule) -> None:
        self.module = module
        self.name: str = module.params["name"]

    def run(self, *command: str) -> tuple[int, str]:
        status, output, errors = self.module.run_command(list(command), expand_user_and_vars=False)
        return status, output + errors

    def fail(self, cause: str) -> None:
        log = self.run("journalctl", "--boot", "--lines=8", "--output=cat", "--no-pager", f"--unit={self.name}")[1]
        self.module.fail_json(msg=f"{self.name} {cause}. Its log ends: {log.strip()}")

    def systemctl(self, verb: str) -> None:
        status, output = self.run("systemctl", verb, "--", self.name)
        if status:
            self.fail(f"did not {verb}: {output.strip().rstrip('.')}")

    def properties(self) -> dict[str, str]:
        lines = self.run("systemctl", "show", f"--property={PROPERTIES}", "--", self.name)[1].splitlines()
        return {key: value for key, _, value in (line.partition("=") for line in lines)}

    def state_on_disk(self) -> str:
        """Return whether the unit is enabled, from its files. A chroot has no systemd to ask."""
        status, output = self.run("systemctl", "is-enabled", "--", self.name)
        return "not installed" if status else output.split()[0]

    def activity(self, properties: dict[str, str]) -> str:
        """Return `active` if there is nothing to do, or else what is wrong."""
        skipped = properties.get("ConditionResult") == "no" and properties["ConditionTimestampMonotonic"] != "0"
        if skipped and self.module.params["conditional"]:
            return "active"
        if (state := properties.get("ActiveState", "unknown")) != "active":
            return state
        started = time.time() - time.monotonic() + int(properties["InactiveExitTimestampMonotonic"]) / 1e6
        # dpkg gives files the time of their build, so only the inode's time says when they came.
        files = [path for path in map(Path, self.module.params["files"]) if path.exists()]
        newer = [str(path) for path in files if started < path.stat().st_ctime <= time.time()]
        return f"started before the last change to {', '.join(newer)}" if newer else "active"


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "required": True},
            "files": {"type": "list", "elements": "path", "default": []},
            "enable": {"type": "bool", "default": True},
            "start": {"type": "bool", "default": True},
            "conditional": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    unit = Unit(module)
    properties = unit.properties()
    at_boot, activity = properties.get("UnitFileState") or unit.state_on_disk(), unit.activity(properties)
    enable = module.params["enable"] and at_boot not in ("enabled", "static")
    start = module.params["start"] and activity != "active"
    if not (enable or start):
        module.exit_json(changed=False)
    if not module.check_mode:
        if at_boot == "masked":
            unit.systemctl("unmask")
        if enable:
            unit.systemctl("enable")  # This also reloads systemd.
        else:
            unit.run("systemctl", "daemon-reload")
        if start:
            unit.run("systemctl", "reset-failed", "--", unit.name)  # Otherwise its start limit may refuse.
            unit.systemctl("restart")
            if (now := unit.activity(unit.properties())) != "active":
                unit.fail(f"is {now} after a start")
    after = f"{'enabled' if enable else at_boot}, {'active' if start else activity}"
    diff = {"before": f"{unit.name}: {at_boot}, {activity}\n", "after": f"{unit.name}: {after}\n"}
    module.exit_json(changed=True, diff=diff)


if __name__ == "__main__":
    main()
