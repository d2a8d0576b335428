"""What the layers have in common: the outputs of earlier stacks, and the way into an account."""

import os
from typing import Any

import pulumi
from pulumi import Input, Output

from bulkhead.aws.baseline import Baseline
from bulkhead.aws.component import SETTLE_SECONDS, Scope


class Earlier:
    """The outputs of a stack that is deployed before this one."""

    def __init__(self, stack: str) -> None:
        self._stack = stack
        self._reference = pulumi.StackReference(f"{pulumi.get_organization()}/{pulumi.get_project()}/{stack}")

    def get(self, output: str, key: str | None = None) -> Output[str]:
        """Return an output, or one key of it. In a preview, one that does not exist yet is unknown."""

        def pick(value: object) -> Any:
            found = value.get(key) if isinstance(value, dict) else value
            if found is None and pulumi.runtime.is_dry_run():  # The same `up` may deploy it first.
                return pulumi.UNKNOWN
            if found is None:
                wanted = f"{output}[{key}]" if key else output
                raise pulumi.RunError(f"{self._stack} has no {wanted} yet; deploy that stack first")
            return str(found)

        return self._reference.get_output(output).apply(pick)


def settle_seconds() -> int:
    """Return how long to wait before a new role is assumed. The sandbox sets it to zero."""
    return int(os.environ.get("BULKHEAD_SETTLE_SECONDS", SETTLE_SECONDS))


def baseline(scope: Scope, management_account_id: Input[str], services: tuple[str, ...]) -> Baseline:
    """Declare an account's baseline, whose `provider` builds everything else in that account."""
    return Baseline(
        scope.owner,
        scope,
        management_account_id=management_account_id,
        services=services,
        settle_seconds=settle_seconds(),
    )
