"""An account's baseline: the only thing that the organisation's administrator role is used for."""

import asyncio
from datetime import UTC, datetime

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from bulkhead.aws import permissions, policy
from bulkhead.aws.component import Component, Scope, after
from bulkhead.aws.providers import provider
from bulkhead.aws.role import DEPLOY_BOUNDARY, WORKLOAD_BOUNDARY, Role
from bulkhead.spec import names

IAM_SETTLE_SECONDS = 20


class Baseline(Component):
    """Two permissions boundaries, a provisioner role and a read-only verifier role.

    `provider` runs as the provisioner. Give it to everything else in the account.
    """

    def __init__(
        self,
        name: str,
        scope: Scope,
        *,
        management_account_id: Input[str],
        services: tuple[str, ...],
        settle_seconds: int = IAM_SETTLE_SECONDS,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        bootstrap = provider(
            f"{name}-bootstrap",
            scope,
            scope.arn("iam", f"role/{names.BOOTSTRAP_ROLE}"),
            session_policy=policy.document(*permissions.bootstrap(scope)),
        )
        super().__init__(name, pulumi.ResourceOptions.merge(opts, pulumi.ResourceOptions(providers=[bootstrap])))

        boundaries = [
            aws.iam.Policy(
                purpose, name=scope.iam_name(purpose), policy=policy.document(*statements), opts=self.child()
            )
            for purpose, statements in (
                (WORKLOAD_BOUNDARY, permissions.workload_boundary()),
                (DEPLOY_BOUNDARY, permissions.deploy_boundary(scope)),
            )
        ]
        trust = [policy.allow("Management", "sts:AssumeRole", None, who=policy.account(management_account_id))]
        provisioner, verifier = (
            Role(purpose, scope, trust=trust, statements=statements, boundary=None, opts=self.child())
            for purpose, statements in (
                (permissions.PROVISIONER, permissions.provisioner(scope, services)),
                (permissions.VERIFIER, permissions.verifier()),
            )
        )
        ready = Output.all(after(provisioner.arn, *boundaries), provisioner.created).apply(
            lambda values: _settled(values[0], values[1], settle_seconds)
        )
        self.provider = provider(f"{name}-provisioner", scope, ready)
        self.verifier_role_arn = verifier.arn
        self.register_outputs({"verifier_role_arn": verifier.arn})


async def _settled(role_arn: str, created: str | None, seconds: int) -> str:
    """IAM is eventually consistent, and a provider does not retry a refused AssumeRole."""
    if created and not pulumi.runtime.is_dry_run():
        age = (datetime.now(UTC) - datetime.fromisoformat(created)).total_seconds()
        await asyncio.sleep(min(seconds, seconds - age))
    return role_arn
