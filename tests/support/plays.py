"""Run the roles on a sandbox's hosts with ansible-playbook and no rollout, as on an inventory of the user's own."""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.host_settings import SECRET

ANSIBLE = Path(__file__).parents[2] / "ansible"


@dataclass(frozen=True)
class Played:
    """The result of one run."""

    failed: bool
    changed: list[str]
    """The tasks that changed something."""
    output: str
    warnings: str


def play(operator, host, roles=None, *, without=(), plain=False, **variables):
    """Run these roles, or else site.yml, with the lab's variables less those in `without`.

    The tasks go through Bulkhead's strategy, which is several times cheaper, unless `plain` is set.
    """
    inventory = json.loads(operator.inventory.read_text())
    for group in (inventory["all"], *inventory["all"]["children"].values()):
        for given in (group["vars"], *group.get("hosts", {}).values()):
            for name in without:
                given.pop(name, None)
    (own := operator.cwd / f"{host}.inventory.json").write_text(json.dumps(inventory))
    playbook = operator.cwd / f"{host}.play.json" if roles else ANSIBLE / "playbooks/site.yml"
    if roles:
        playbook.write_text(json.dumps([{"hosts": "all", "become": True, "gather_facts": False, "roles": roles}]))
    program = [sys.executable, "-Pm", *(["ansible", "playbook"] if plain else ["bulkhead.fleet.controller"])]
    variables["bulkhead_site"] = str(playbook)  # This turns on the cache of packed modules.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        environment = operator.environment | {
            "ANSIBLE_CONFIG": str(ANSIBLE / "ansible.cfg"),
            "ANSIBLE_SSH_ARGS": "-oControlMaster=auto -oControlPersist=3",
            "ANSIBLE_SSH_CONTROL_PATH_DIR": f"{scratch}/ssh",
            "ANSIBLE_STRATEGY": "linear" if plain else "bulkhead_linear",
            "ANSIBLE_STRATEGY_PLUGINS": str(ANSIBLE / "rollout" / "strategy_plugins"),
            "BULKHEAD_SECRET_TENANT_A__APP": SECRET,
        }
        done = subprocess.run(
            [*program, "-i", own, f"--limit={host}", playbook, "-e", json.dumps(variables)],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert "PLAY RECAP" in done.stdout, done.stdout[-2000:] + done.stderr[-2000:]
    changed = [task.partition("]")[0] for task in done.stdout.split("TASK [") if re.search("(?m)^changed: ", task)]
    return Played(bool(done.returncode), changed, done.stdout[-20_000:], done.stderr)


def applied(*arguments, **options):
    """Return the tasks that changed something, in a run that must succeed."""
    played = play(*arguments, **options)
    assert not played.failed, played.output
    return played.changed


def refused(*arguments, **options):
    """Return the output of a run that must fail."""
    played = play(*arguments, **options)
    assert played.failed, played.output
    return played.output
