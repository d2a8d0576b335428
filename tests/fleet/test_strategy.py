"""A task behaves under Bulkhead's strategy as under Ansible's `linear`. The host is this machine, behind a fake ssh."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from bulkhead.fleet.controller import sessions
from bulkhead.fleet.playbooks import Ansible
from bulkhead.fleet.roles import Roles
from bulkhead.fleet.routes import HostRoute

SSH = """#!/bin/sh
for last; do :; done
case "$*" in *"-O "*) exit 0 ;; esac
sh -c "$last"
status=$?
[ $status -gt 128 ] && exit 255
exit $status
"""
SUDO = '#!/bin/sh\nwhile [ "$1" != /bin/sh ]; do shift; done\nexec "$@"\n'
PYTHON = Path(sys.executable).with_name("python")


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


def run(folder, tasks, **variables):
    """Run tasks on one host, and return its error."""
    for part in ("playbooks", "roles", "remote"):
        (folder / part).mkdir()
    (folder / "playbooks" / "site.yml").write_text(
        json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    )
    variables = {
        "ansible_host": "127.0.0.1",
        "ansible_ssh_executable": program(folder / "ssh", SSH),
        "ansible_ssh_transfer_method": "piped",
        "ansible_become_exe": program(folder / "sudo", SUDO),
        "ansible_python_interpreter": str(PYTHON),
        "ansible_remote_tmp": str(folder / "remote"),
    } | variables
    (inventory := folder / "hosts.json").write_text(json.dumps({"all": {"hosts": {"host": variables}}}))
    settings = {"host": {"unused": True}}
    with (ansible := Ansible([str(inventory)], timeout=60)).connected():
        return ansible._run("configure", settings, Roles.find(folder), {"settings": settings}, {})["host"].error


def test_a_module_runs_in_a_folder_that_its_user_cannot_read(tmp_path):
    as_any_user = "setpriv --bounding-set=-dac_override,-dac_read_search" if os.getuid() == 0 else ""
    if as_any_user and not shutil.which("setpriv"):
        pytest.skip("root can read every folder")
    (closed := tmp_path / "closed").mkdir(mode=0o300)
    python = program(tmp_path / "python", f'#!/bin/sh\ncd {closed}\nexec {as_any_user} {PYTHON} "$@"\n')
    try:
        assert run(tmp_path, [{"stat": {"path": "/"}}], ansible_python_interpreter=python) is None
    finally:
        closed.chmod(0o700)


def test_a_session_starts_again_only_when_the_hosts_accounts_change(tmp_path, monkeypatch):
    runner = sessions._runner().replace(b"/etc/group", bytes(tmp_path / "group"))
    monkeypatch.setattr(sessions, "_runner", lambda: runner)
    session = sessions.RunnerSession(HostRoute(("/bin/sh", "-c"), "", str(PYTHON)))
    commands = ("echo $PPID", f"echo $PPID; echo video > {tmp_path}/group", "echo $PPID")
    try:
        first, second, third = (int(session.run(sessions.ShellCommand(text), None).output) for text in commands)
    finally:
        session.close()
    assert first == second != third


def test_no_process_of_another_user_outlives_its_task(tmp_path):
    # Each runner notes its process ID as it starts.
    python = program(tmp_path / "python", f'#!/bin/sh\necho $$ > {tmp_path}/${{0##*/}}.pid\nexec {PYTHON} "$@"\n')
    tasks = []
    for user, status in (("root", 0), ("service", 1)):
        (tmp_path / user).symlink_to(python)
        interpreter = {"ansible_python_interpreter": str(tmp_path / user)}
        tasks += [
            {"ping": {}, "become": True, "become_user": user, "vars": interpreter},
            {
                "shell": f"kill -0 $(cat {tmp_path}/{user}.pid)",
                "register": "alive",
                "failed_when": f"alive.rc != {status}",
            },
        ]
    assert run(tmp_path, tasks) is None


def test_a_loop_that_pauses_gets_a_worker(tmp_path):
    process = {"set_fact": {"processes": "{{ processes | default([]) + [lookup('pipe', 'exec echo $PPID')] }}"}}
    tasks = [process, process | {"loop": [1]}, process | {"loop": [1], "loop_control": {"pause": 0.01}}]
    assert run(tmp_path, [*tasks, {"assert": {"that": "processes[0] == processes[1] != processes[2]"}}]) is None


def test_a_task_that_times_out_leaves_no_temporary_files(tmp_path):
    # The commands wait for the end of the test, so only a timeout lets the tasks end.
    wait = program(
        tmp_path / "wait", f"#!/bin/sh\ntimeout 20 sh -c 'until [ -e {tmp_path}/end ]; do sleep 0.2; done'\n"
    )
    (tmp_path / "large").write_bytes(bytes(2**20 + 1))
    slow_copies = program(
        tmp_path / "slow",
        SSH.replace('sh -c "$last"', f'case "$last" in *"dd of="*) {wait}; exit ;; esac\nsh -c "$last"'),
    )
    dest, timed = str(tmp_path / "dest"), {"timeout": 3, "register": "timed", "ignore_errors": True}
    tasks = [
        {"copy": {"content": "secret", "dest": dest, "validate": f"{wait} %s"}} | timed,
        {"assert": {"that": "timed.timedout.period == 3"}},
        {"copy": {"src": str(tmp_path / "large"), "dest": dest}, "vars": {"ansible_ssh_executable": slow_copies}}
        | timed,
        {"assert": {"that": "timed.timedout.period == 3"}},
    ]
    try:
        assert run(tmp_path, tasks) is None
        assert list((tmp_path / "remote").iterdir()) == []
    finally:
        (tmp_path / "end").touch()


@pytest.mark.parametrize(("retries", "is_unreachable"), [(0, True), (1, False)])
def test_a_connection_that_is_lost_in_a_task_is_retried_as_often_as_asked(tmp_path, retries, is_unreachable):
    python = program(tmp_path / "python", f'#!/bin/sh\necho $$ > {tmp_path}/pid\nexec {PYTHON} "$@"\n')
    task = {"shell": f"if mkdir {tmp_path}/once; then kill -9 $(cat {tmp_path}/pid); fi"}
    error = run(tmp_path, [task], ansible_python_interpreter=python, ansible_ssh_retries=retries)
    assert error.startswith("unreachable") if is_unreachable else error is None
