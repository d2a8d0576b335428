# SPDX-License-Identifier: GPL-3.0-or-later
"""Transcripts: the questions that a check asked a host, when its result was that nothing would change.

If the controller's inputs are the same, and the host gives the same answer to each question, the roles would take the
same course again and find no change. Asking the questions again is much faster than running the roles.

A transcript holds modules' arguments, which may be secret. Its key is made from the inputs, the vault's passwords, and
a random secret that only root on the host can read.
"""

import base64
import hashlib
import hmac
import json
import os
import zlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from bulkhead import folders
from bulkhead.files import read_if_present, write_atomically
from bulkhead.fleet.controller import exposure, inputs, payloads, vaulted
from bulkhead.fleet.controller.observer import HostCall, Observations, file_kind, observer, signature
from bulkhead.fleet.controller.payloads import Module
from bulkhead.fleet.controller.sessions import HostAnswer, ShellCommand
from bulkhead.fleet.routes import HostRoute

FORMAT_VERSION = 2
_CONTROL_FOLDER = "<control-folder>"

# These parts of a module's result change by themselves. One is ignored unless a template can have read it.
_VOLATILE: Mapping[str, tuple[str, ...]] = {
    "apt": ("cache_update_time",),
    "command": ("start", "end", "delta"),
    "find": ("atime",),
    "get_url": ("elapsed",),
    "setup": (
        *("date_time", "env", "loadavg", "memfree_mb", "memory_mb", "mounts", "swapfree_mb", "uptime_seconds"),
        *("interfaces", "virtualization_tech_guest", "virtualization_tech_host"),  # Their order is that of a set.
    ),
    "stat": ("atime",),
    "systemd": ("status",),
    "systemd_service": ("status",),
    "wait_for": ("elapsed",),
}

host_secrets: dict[str, str] = {}
"""The secret of each host that has given it to this process."""


@dataclass(frozen=True)
class Question:
    """One call that a check made on a host."""

    route: int
    """The place of its route in the transcript's list."""
    module: list[str] | None
    """A module's name, JSON dialect and arguments."""
    command: list[str] | None
    """A shell command and its input, for a module that had to be sent whole."""
    ignored: list[str]
    answer: str
    """The digest of the answer, without its `ignored` keys."""
    stage: int
    """How many tasks that ignore check mode the run had begun, on any host."""

    def expects(self, answer: HostAnswer) -> bool:
        return _digest(answer, self.ignored) == self.answer


@dataclass(frozen=True)
class Transcript:
    """All that one host's clean check depended on, apart from the inputs that its key is made from."""

    configuration: str
    """The digest of the settings that the roles ran with."""
    cohort: str | None
    """The run's ID, if its hosts depended on each other. The transcript then counts only together with all theirs."""
    members: list[str]
    """The hosts of the cohort."""
    delegates: list[str]
    other_hosts: str
    """The digest of the delegates' variables, or with a cohort of the whole inventory."""
    files: Mapping[str, str]
    """The signature of each of the controller's files that the run read."""
    probes: Mapping[str, str]
    """The kind of each path that the run looked for, which may be that it is missing."""
    code: Mapping[str, str]
    routes: list[dict[str, Any]]
    questions: list[Question]

    def present_routes(self) -> list[HostRoute]:
        """Return the routes, made to use this command's shared connections."""
        return [_moved(HostRoute.from_json(fields), _CONTROL_FOLDER, _control_folder()) for fields in self.routes]


def record(host: str, configuration: str, cohort: str, members: list[str]) -> str | None:
    """Save the transcript of this run for a host. If the run cannot have one, return the reason."""
    seen = observer.hosts[host]
    if obstacle := _obstacle(host, seen):
        forget(host)
        return obstacle
    routes = list(dict.fromkeys(call.route for call in seen.calls))
    modules = [call.work for call in seen.calls if isinstance(call.work, Module)]
    payloads.keep(code := {path: digest for module in modules for path, digest in module.files.items()})
    delegates = sorted(seen.delegates)
    transcript = Transcript(
        configuration,
        cohort if observer.couples_hosts else None,
        members if observer.couples_hosts else [],
        delegates,
        inputs.inventory.digest_of_hosts(None if observer.couples_hosts else delegates),
        observer.files,
        observer.probes,
        code,
        [asdict(_moved(route, _control_folder(), _CONTROL_FOLDER)) for route in routes],
        [_question(routes.index(call.route), call) for call in seen.calls],
    )
    content = zlib.compress(json.dumps(asdict(transcript)).encode(), 1)
    write_atomically(_path(host), _cipher(host).encrypt(content))
    return None


def forget(host: str) -> None:
    _path(host).unlink(missing_ok=True)


def load(host: str) -> Transcript | None:
    """Return a host's transcript, if everything that it depends on in the controller is as it was."""
    if host not in host_secrets or not (token := read_if_present(_path(host))):
        return None
    try:
        fields = json.loads(zlib.decompress(_cipher(host).decrypt(token)))
    except InvalidToken:  # The inputs have changed, and so has the key.
        return None
    transcript = Transcript(**fields | {"questions": [Question(**question) for question in fields["questions"]]})
    is_current = (
        transcript.other_hosts == inputs.inventory.digest_of_hosts(None if transcript.cohort else transcript.delegates)
        and all(_signature(path) == recorded for path, recorded in transcript.files.items())
        and all(_file_kind(path) == recorded for path, recorded in transcript.probes.items())
        and payloads.are_kept(transcript.code)
    )
    return transcript if is_current else None


def _obstacle(host: str, seen: Observations) -> str | None:
    if host not in host_secrets:
        return "the host has not given the secret that protects a transcript"
    if plugin := observer.foreign_plugin():
        return f"the plugin {plugin} runs on the controller"
    if not all(inputs.inventory.of(host).covers(code, variables) for code, variables in seen.impure_templates):
        return "a template uses a lookup, the clock, chance or the controller's files, outside the inventory"
    return observer.shared.obstacle or seen.obstacle


def _question(route: int, call: HostCall) -> Question:
    work = call.work
    ignored = _ignorable(work.name if isinstance(work, Module) else payloads.module_name(work.input), call.register)
    digest = _digest(call.answer, ignored)
    if isinstance(work, ShellCommand):
        command = [work.text, base64.b64encode(work.input).decode()]
        return Question(route, None, command, ignored, digest, call.stage)
    arguments = json.loads(work.arguments)
    arguments["ANSIBLE_MODULE_ARGS"]["_ansible_tmpdir"] = None  # That folder is gone, so the module makes its own.
    return Question(route, [work.name, work.profile, json.dumps(arguments)], None, ignored, digest, call.stage)


def _ignorable(module: str, register: str | None) -> list[str]:
    """Return the keys of a module's result that change by themselves, and that no template can have read."""
    name = module.removeprefix("ansible.modules.")
    holders = ("ansible_failed_result", *([register] if register else []), *(["ansible_facts"] * (name == "setup")))
    if name not in _VOLATILE or _is_exposed(holders):
        return []
    if name != "setup":
        return [key for key in _VOLATILE[name] if key not in observer.words]
    return [f"ansible_{fact}" for fact in _VOLATILE[name] if not {fact, f"ansible_{fact}"} & observer.words]


@cache
def _is_exposed(variables: tuple[str, ...]) -> bool:
    return any(exposure.exposes(code, variables) for code in observer.templates)


def _digest(answer: HostAnswer, ignored: Collection[str]) -> str:
    def without_ignored(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        kept = {key: value for key, value in pairs if key not in ignored}
        if isinstance(facts := kept.get("ansible_facts"), dict) and any(key.startswith("ansible_") for key in ignored):
            kept["ansible_facts"] = dict(sorted(facts.items()))  # `setup` gathers them in no fixed order.
        return kept

    try:
        output = json.loads(answer.output, object_pairs_hook=without_ignored)
    except ValueError:
        output = answer.output
    return hashlib.sha256(json.dumps([answer.status, output]).encode()).hexdigest()


def _cipher(host: str) -> Fernet:
    vault = vaulted.key().fingerprint("transcript") if vaulted.passwords() else None
    material = json.dumps([FORMAT_VERSION, inputs.inventory.of(host).digest, vault]).encode()
    return Fernet(base64.urlsafe_b64encode(hmac.digest(host_secrets[host].encode(), material, "sha256")))


def _path(host: str) -> Path:
    sources = inputs.inventory.sources
    return folders.home() / "transcripts" / inputs.digest_of([sources, host])[:32]


def _control_folder() -> str:
    """Return the folder of ssh's shared connections, which is new for each command."""
    return os.environ["ANSIBLE_SSH_CONTROL_PATH_DIR"]


def _moved(route: HostRoute, old: str, new: str) -> HostRoute:
    return replace(route, login=tuple(word.replace(old, new) for word in route.login))


_signature, _file_kind = cache(signature), cache(file_kind)
