"""Security services let one account administer another, and so read its findings, once it has made it a member."""

from bulkhead.services.base.administrators import administration
from bulkhead.services.base.facts import Delegation
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Modelled


def membership(administrator: str, service_principal: str, member: str) -> Delegation:
    """Return the fact that one account administers a service in another."""
    if not administrator or not member:
        raise ValueError("a membership needs two accounts")
    return Delegation(administrator, administration(administrator, service_principal).power, [member])


def adds_member(service_principal: str) -> Modelled:
    """Return the row of a type that makes another account a member. Within an organisation, it need not agree."""

    def read(plan: Plan, resource: PlannedResource) -> None:
        plan.state(resource, membership(resource.account, service_principal, resource["accountId"]))

    return Modelled(read, despite=("accountId",))


def accepts_invitation(service_principal: str, administrator_input: str) -> Modelled:
    """Return the row of a type that makes its own account a member of the account in one of its inputs."""

    def read(plan: Plan, resource: PlannedResource) -> None:
        plan.state(resource, membership(resource[administrator_input], service_principal, resource.account))

    return Modelled(read, despite=(administrator_input,))
