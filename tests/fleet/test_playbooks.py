"""The rollout's own pieces of Ansible, with this machine as the host and nothing outside a test's folder touched."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from bulkhead.fleet.playbooks import Ansible
from bulkhead.fleet.roles import Roles

SITE = """
- hosts: all
  gather_facts: false
  tasks:
    - {name: Wait, command: "sleep {{ seconds }}", changed_when: false}
    - {name: Write, copy: {dest: "{{ folder }}/{{ inventory_hostname }}", content: "key={{ lookup('env', 'KEY') }}\\n"}}
"""


def test_a_host_that_hangs_fails_alone_and_a_careless_role_leaks_no_secret(tmp_path):
    for part in ("playbooks", "roles"):
        (tmp_path / part).mkdir()
    (tmp_path / "playbooks" / "site.yml").write_text(SITE)
    local = f"ansible_connection=local ansible_python_interpreter={Path(sys.executable).with_name('python')}"
    (inventory := tmp_path / "hosts.ini").write_text(f"hung {local}\nwell {local}\n")
    settings = {name: {"seconds": seconds, "folder": str(tmp_path)} for name, seconds in (("hung", 15), ("well", 0))}
    with (ansible := Ansible([str(inventory)], timeout=10, secrets={"KEY": "hunter2"})).connected():
        results = ansible._run("configure", settings, Roles.find(tmp_path), {"settings": settings}, {})
    assert "Wait: " in results["hung"].error
    assert "Timed out" in results["hung"].error
    assert (results["well"].error, (tmp_path / "well").read_text()) == (None, "key=hunter2\n")
    assert "+key=[secret]" in results["well"].changes[0].diff


def test_a_killed_commands_playbook_may_finish_and_its_stray_workers_are_ended(tmp_path):
    owner = tmp_path / "rollout.jsonl"
    marked = os.environ | {"BULKHEAD_ROLLOUT": str(owner)}
    with (
        subprocess.Popen(["sleep", "1"], env=marked) as playbook,
        subprocess.Popen(["sleep", "99"], env=marked) as stray,
    ):
        owner.with_suffix(".pid").write_text(str(playbook.pid))
        Ansible([], timeout=200, owner=str(owner)).wait_for_orphaned_run()
    assert (playbook.returncode, stray.returncode) == (0, -signal.SIGTERM)
