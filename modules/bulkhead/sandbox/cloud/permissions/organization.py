"""An account's place in its organisation, and the policies above it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from moto.organizations.models import organizations_backends

from bulkhead.isolation.iam.evaluation import Statements
from bulkhead.sandbox.cloud.permissions import documents

_SCP, _RCP = "SERVICE_CONTROL_POLICY", "RESOURCE_CONTROL_POLICY"


@dataclass(frozen=True, slots=True)
class Membership:
    """An account's position in its organisation."""

    organization_id: str
    management_account: str
    levels: Sequence[Any]
    """The root, the units below it, and the account."""

    def keys(self, side: str) -> dict[str, str | tuple[str, ...]]:
        """Return the condition keys for the organisation. `side` is `principal` or `resource`."""
        path = "/".join([self.organization_id, *(level.id for level in self.levels[:-1]), ""])
        return {f"aws:{side}orgid": self.organization_id, f"aws:{side}orgpaths": (path,)}

    @property
    def scps(self) -> list[Statements]:
        return [
            [
                statement
                for policy in level
                for statement in documents.of_identity(policy.content, _named("service", policy))
            ]
            for level in self._attached(_SCP)
        ]

    @property
    def rcps(self) -> Statements:
        policies = (policy for level in self._attached(_RCP) for policy in level)
        return [
            statement
            for policy in policies
            for statement in documents.of_resource(policy.content, _named("resource", policy))
        ]

    def _attached(self, kind: str) -> list[list[Any]]:
        enabled = any(
            policy_type["Type"] == kind and policy_type["Status"] == "ENABLED"
            for policy_type in self.levels[0].policy_types
        )
        if not enabled or self.levels[-1].id == self.management_account:
            return []
        return [[policy for policy in level.attached_policies if policy.type == kind] for level in self.levels]


def _named(kind: str, policy: Any) -> str:
    return f"a {kind} control policy ({policy.name})"


def membership(account: str | None) -> Membership | None:
    """Return an account's position in its organisation, or None if it is in none."""
    if not account:
        return None
    management, partition = organizations_backends.master_accounts.get(account, (account, "aws"))
    backend = organizations_backends[management][partition]
    if not (levels := [member for member in backend.accounts if member.id == account]):
        return None
    units = {unit.id: unit for unit in backend.ou}
    while levels[0].parent_id in units:
        levels.insert(0, units[levels[0].parent_id])
    return Membership(backend.org.id, management, levels)
