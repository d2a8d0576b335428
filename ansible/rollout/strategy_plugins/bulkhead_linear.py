# SPDX-License-Identifier: GPL-3.0-or-later
"""Ansible's linear strategy, with a thread for each host in place of a new process for each task on each host."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

from ansible._internal._task import TaskContext
from ansible.executor.task_result import _RawTaskResult
from ansible.plugins.loader import get_plugin_loader_namespace
from ansible.plugins.strategy.linear import StrategyModule as LinearStrategy

from bulkhead.fleet.controller import turns
from bulkhead.fleet.controller.executor import NeedsWorker, ThreadExecutor
from bulkhead.fleet.controller.observer import observer
from bulkhead.fleet.controller.sessions import pool

DOCUMENTATION = """
name: bulkhead_linear
short_description: Run each task on all hosts before the next, without a worker process for each
description:
  - The order of tasks, the variables and the results are those of the C(linear) strategy.
  - A task whose action or connection is not known to be safe in a thread gets an ordinary worker.
"""

_Job = tuple[Any, Any, dict[str, Any], Any]
"""A host, a task, its variables and the play's context."""


class StrategyModule(LinearStrategy):  # type: ignore[misc]
    def __init__(self, tqm: Any) -> None:
        super().__init__(tqm)
        self._jobs: list[_Job] = []

    def run(self, iterator: Any, play_context: Any) -> Any:
        observer.note_play(iterator._play)
        return super().run(iterator, play_context)

    def _queue_task(self, host: Any, task: Any, task_vars: dict[str, Any], play_context: Any) -> None:
        """Collect the task's hosts. They start together when the strategy waits for their results."""
        job = {"host": host, "task": task, "task_vars": task_vars, "play_context": play_context}
        self._queued_task_cache[host.name, task._uuid] = job
        self._jobs.append((host, task, task_vars, play_context))
        self._pending_results += 1
        self._tqm.send_callback("v2_runner_on_start", host, task)

    def _wait_on_pending_results(self, iterator: Any) -> list[Any]:
        jobs, self._jobs = self._jobs, []
        results, left = [], []
        if jobs and not jobs[0][1].throttle:
            with ThreadPoolExecutor(len(self._workers)) as threads:
                started = {threads.submit(self._run_in_thread, *job): job for job in jobs}
                for future in as_completed(started):
                    if not future.result():
                        left.append(started[future])
                    with turns.taken():
                        results += self._process_pending_results(iterator)
        else:
            left = jobs
        if left:
            pool.close()  # A worker's task may reboot the host, which would leave its sessions dead.
        for job in left:
            self._pending_results -= 1
            with observer.watching(*job[:3]):
                super()._queue_task(*job)
        return results + list(super()._wait_on_pending_results(iterator))

    def _run_in_thread(self, host: Any, task: Any, task_vars: dict[str, Any], play_context: Any) -> bool:
        """Run the task and send its result as a worker would. Return False if it needs a real worker."""
        with turns.taken(), observer.watching(host, task, variables := dict(task_vars)):
            task = task.copy(exclude_tasks=True)  # The executor writes one host's values into it and its parents.
            plugins, manager = get_plugin_loader_namespace(), self._variable_manager
            with TaskContext(task):
                executor = ThreadExecutor(
                    host, task, variables, play_context.copy(), self._loader, plugins, self._final_q, manager
                )
                try:
                    result = executor.run()
                except NeedsWorker:
                    return False
                observer.note_result(result)
                self._final_q.send_task_result(_RawTaskResult(host, task, result, task.dump_attrs()))
        return True

    def _execute_meta(self, task: Any, play_context: Any, iterator: Any, target_host: Any) -> Any:
        observer.note_meta(task._get_meta())
        if task._get_meta() == "reset_connection":
            pool.close()
        return super()._execute_meta(task, play_context, iterator, target_host)
