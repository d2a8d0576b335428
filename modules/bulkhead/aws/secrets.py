"""A tenant's secrets."""

from collections.abc import Sequence

import pulumi
import pulumi_aws as aws
from pulumi import Input

from bulkhead.aws.component import Component, Scope
from bulkhead.aws.key import use_through
from bulkhead.aws.policy import Statement, allow


class Secrets(Component, token="bulkhead:aws:Secrets"):
    """Empty secrets named LAB/TENANT/NAME. Their values are put in outside Pulumi, and stay out of its state."""

    def __init__(
        self,
        name: str,
        scope: Scope,
        *,
        secrets: Sequence[str],
        key_arn: Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, opts)
        self.arns = {
            secret: aws.secretsmanager.Secret(
                f"{name}-{secret}",
                name=_prefix(scope) + secret,
                kms_key_id=key_arn,
                recovery_window_in_days=30 if scope.keep_data else 0,
                opts=self.child(),
            ).arn
            for secret in secrets
        }
        self.register_outputs({"arns": self.arns})


def read_secrets(scope: Scope, key_arn: Input[str]) -> list[Statement]:
    """Return the statements that let a role in the tenant's account read its secrets."""
    actions = "secretsmanager:DescribeSecret secretsmanager:GetSecretValue"
    its_own = scope.arn("secretsmanager", f"secret:{_prefix(scope)}*")
    return [allow("Secrets", actions, its_own), use_through(scope, "secretsmanager", key_arn)]


def _prefix(scope: Scope) -> str:
    return f"{scope.lab}/{scope.owner}/"
