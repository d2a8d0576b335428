# SPDX-License-Identifier: GPL-3.0-or-later
"""Ansible's `reboot` action, made to wait in a thread."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import reboot

from bulkhead.fleet.controller import turns
from bulkhead.waiting import wait_until

# A container is back within a second and a server within minutes. Each pair is a pause, and how long it is used for.
_PAUSES = ((0.25, 3.0), (1.0, 15.0), (5.0, 60.0), (12.0, float("inf")))


class Reboot(reboot.ActionModule):  # type: ignore[misc]
    """Differs from Ansible's only in how it waits: the other hosts go on, and the first tries come sooner."""

    def validate_reboot(self, *arguments: Any, **options: Any) -> Any:
        self._connection.reset()
        with turns.given_up():
            time.sleep(_PAUSES[0][0])  # The host would still answer, from before its reboot.
            return super().validate_reboot(*arguments, **options)

    def do_until_success_or_timeout(
        self,
        action: Callable[..., None],
        reboot_timeout: int,
        action_desc: str,
        distribution: Any,
        action_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        def succeeds() -> bool:
            try:
                action(distribution=distribution, **(action_kwargs or {}))
            except AnsibleConnectionFailure:
                self._connection.reset()
                return False
            except (AnsibleError, RuntimeError, ValueError):
                return False
            return True

        seconds = min(reboot_timeout, self._connection.timeout or reboot_timeout)
        deadline = time.monotonic() + seconds
        for pause, span in _PAUSES:
            remaining = deadline - time.monotonic()
            if remaining > 0 and wait_until(succeeds, timeout=min(span, remaining), interval=pause):
                return
        raise reboot.TimedOutException(f"Timed out waiting for {action_desc} (timeout={seconds})")
