"""The table of who holds which GPU."""

import pulumi
import pulumi_aws as aws
from pulumi import Input

from bulkhead.aws.component import Component, Scope
from bulkhead.aws.key import use_through
from bulkhead.aws.policy import Statement, allow
from bulkhead.spec import names

KEEP_LEASES = "dynamodb:GetItem dynamodb:PutItem dynamodb:Scan dynamodb:UpdateItem"


class LeaseTable(Component, token="bulkhead:aws:LeaseTable"):
    """A table with one item for each host. Each tenant has its own, and no policy lets another account in."""

    def __init__(
        self, name: str, scope: Scope, *, key_arn: Input[str], opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(name, opts)
        self.arn = aws.dynamodb.Table(
            name,
            name=names.lease_table(scope.lab),
            billing_mode="PAY_PER_REQUEST",
            hash_key="host",
            attributes=[{"name": "host", "type": "S"}],
            server_side_encryption={"enabled": True, "kms_key_arn": key_arn},
            opts=self.child(protect=scope.keep_data),
        ).arn
        self.register_outputs({"arn": self.arn})


def keep_leases(scope: Scope, key_arn: Input[str]) -> list[Statement]:
    """Return the statements that let a tenant's role manage leases. No item is deleted: it holds the last token."""
    table = scope.arn("dynamodb", f"table/{names.lease_table(scope.lab)}")
    return [allow("Leases", KEEP_LEASES, table), use_through(scope, "dynamodb", key_arn)]
