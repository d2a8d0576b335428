# SPDX-License-Identifier: GPL-3.0-or-later
"""Ansible's task executor, made to run in a thread of the main process."""

import shlex
import time
from typing import Any

from ansible import constants
from ansible.executor.task_executor import TaskExecutor
from ansible.template import Templar

from bulkhead.fleet.controller import turns
from bulkhead.fleet.controller.connection import SessionConnection, TimedConnection, builtin_name, can_use_sessions
from bulkhead.fleet.controller.observer import OWN_ACTIONS, observer
from bulkhead.fleet.controller.reboot import Reboot

# These actions read only their arguments, the variables and files, and wait for nothing but the host.
_WITHOUT_HOST = {"assert", "debug", "fail", "include_vars", "set_fact", "validate_argument_spec"}
_ON_HOST = {"command", "copy", "gather_facts", "normal", "package", "service", "shell", "template"}


class NeedsWorker(BaseException):
    """The task has to run in one of Ansible's worker processes. It has not touched the host yet.

    This is no `Exception`, as the executor would turn that into a failed task.
    """


class ThreadExecutor(TaskExecutor):  # type: ignore[misc]
    """Evaluates a task as Ansible does, and gives its action a connection that uses sessions."""

    _has_begun = False
    _delay = 0.0
    _timeout = 0

    def run(self) -> Any:
        if self._task.loop_control and self._task.loop_control.pause:  # Ansible would sleep without giving up its turn.
            raise NeedsWorker
        return super().run()

    def _get_action_handler_with_module_context(self, templar: Any) -> Any:
        handler, module = super()._get_action_handler_with_module_context(templar)
        name, task = builtin_name(handler), self._task
        is_own = task.action in OWN_ACTIONS
        observer.note_action(task, name)
        if task.timeout:  # Ansible keeps time with a signal, which only the main thread can have.
            self._timeout, task.timeout = task.timeout, 0
        if task.delay:  # Ansible would sleep between two attempts without giving up its turn.
            self._delay, task.delay = (task.delay if task.delay > 0 else 1), 0
        if name in _WITHOUT_HOST or (is_own and not handler._requires_connection):
            return handler, module
        is_reboot = name == "reboot" and not (task.args.get("post_reboot_delay") or task.retries or task.until)
        fits_thread = (name in _ON_HOST or is_own or is_reboot) and not self._polls(name)
        connection: TimedConnection
        if fits_thread and can_use_sessions(self._connection):
            connection = SessionConnection(self._connection, self._python(), self._timeout)
        elif not self._has_begun:
            raise NeedsWorker
        else:  # A worker would repeat the loop's earlier items.
            observer.note_obstacle("a task uses a connection that cannot be recorded")
            connection = TimedConnection(self._connection, self._timeout)
        self._has_begun = True
        kind = Reboot if is_reboot else type(handler)
        handler = kind(task, connection, self._play_context, self._loader, handler._templar, self._shared_loader_obj)
        delete_temporary_files = handler.cleanup

        def cleanup(force: bool = False) -> None:
            connection.begin_cleanup()
            delete_temporary_files(force)

        handler.cleanup = cleanup
        return handler, module

    def _polls(self, action: str | None) -> bool:
        """Return whether the action starts jobs on the host, and sleeps until they end."""
        if action != "gather_facts":
            return bool(self._task.async_val)
        modules = constants.config.get_config_value("FACTS_MODULES", variables=self._job_vars)
        parallel = self._job_vars.get("ansible_facts_parallel") or self._task.args.get("parallel")
        return bool(self._task.async_val or parallel or len(modules) > 1)

    def _get_action_handler(self, templar: Any) -> Any:
        """Wait, and return the handler for the next attempt of a task that has `until`."""
        with turns.given_up():
            time.sleep(self._delay)
        return super()._get_action_handler(templar)

    def _python(self) -> str:
        variables = self._job_vars
        if self._task.delegate_to:
            variables = variables["ansible_delegated_vars"][self._task.delegate_to]
        return interpreter(Templar(self._loader, variables).template(variables.get("ansible_python_interpreter")))


def interpreter(chosen: str | None) -> str:
    """Return the command that starts a host's Python, given its `ansible_python_interpreter`."""
    return "python3" if not chosen or chosen.startswith("auto") else shlex.join(shlex.split(chosen))
