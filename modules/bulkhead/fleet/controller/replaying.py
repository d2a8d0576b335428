# SPDX-License-Identifier: GPL-3.0-or-later
"""The fast check: ask a host the questions of its transcript again.

A question may be a command that ignores check mode. It is asked only where the roles would ask it too: the settings
are the recorded ones, and so were all the earlier answers that it can depend on.
"""

import base64
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from bulkhead.errors import InputError
from bulkhead.fleet.controller import transcripts
from bulkhead.fleet.controller.payloads import Module
from bulkhead.fleet.controller.sessions import SessionError, ShellCommand, pool
from bulkhead.fleet.controller.transcripts import Transcript
from bulkhead.fleet.roles import Roles

_MOST_THREADS = 50

_loaded: dict[str, Transcript] = {}
_cohort_lock = threading.Lock()


def prepare(host: str, wanted: Mapping[str, Any], variables: Mapping[str, Any]) -> None:
    """Load a host's transcript, if it was recorded with the settings that the inventory and `--set` give it today."""
    if not (transcript := transcripts.load(host)):
        return
    roles = _roles(str(variables["bulkhead_roles"]), str(variables["bulkhead_roles_parsed"]))
    try:
        configuration = roles.wanted(wanted, host)
    except InputError:  # The command finds the same mistake, and reports it.
        return
    overrides = {
        name: value for name, value in variables["bulkhead_overrides"].items() if name in configuration.unrecorded
    }
    if transcript.configuration == configuration.check_digest(overrides, bool(variables["gpu_host_interrupt_jobs"])):
        _loaded[host] = transcript


def replay(host: str, timeout: int) -> Transcript | None:
    """Return the host's transcript if every answer is the recorded one. All hosts must have been prepared."""
    if not (transcript := _loaded.get(host)):
        return None
    if not transcript.cohort:
        return transcript if _answers_as_before(transcript, timeout=timeout) else None
    with _cohort_lock:
        return transcript if _cohort_answers_as_before(transcript.cohort, tuple(transcript.members), timeout) else None


@cache
def _cohort_answers_as_before(cohort: str, members: tuple[str, ...], timeout: int) -> bool:
    """Ask hosts that depend on each other one stage at a time, and stop all of them at the first difference."""
    found = [_loaded[host] for host in members if host in _loaded and _loaded[host].cohort == cohort]
    stages = sorted({question.stage for transcript in found for question in transcript.questions})
    with ThreadPoolExecutor(_MOST_THREADS) as threads:
        return len(found) == len(members) and all(
            all(threads.map(partial(_answers_as_before, timeout=timeout, stage=stage), found)) for stage in stages
        )


def _answers_as_before(transcript: Transcript, *, timeout: int, stage: int | None = None) -> bool:
    routes = transcript.present_routes()
    for question in transcript.questions:
        if stage not in (None, question.stage):
            continue
        work: ShellCommand | Module
        if question.module:
            name, profile, arguments = question.module
            work = Module(name, profile, arguments, transcript.code)
        else:
            text, given = question.command or ("", "")
            work = ShellCommand(text, base64.b64decode(given))
        try:
            with pool.borrow(routes[question.route], wait=True) as session:
                answer = session.run(work, time.monotonic() + timeout, fork=False)
        except (SessionError, TimeoutError):
            return False
        if not question.expects(answer):
            return False
    return True


@cache
def _roles(folder: str, parsed: str) -> Roles:
    return Roles.from_parsed(Path(folder), parsed)
