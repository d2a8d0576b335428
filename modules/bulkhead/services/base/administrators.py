"""Delegated administrators, which many services appoint with a resource type of their own."""

from bulkhead.services.base.facts import Delegation
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import Modelled


def administration(account: str, service_principal: str) -> Delegation:
    """Return the fact that an account administers a service in every account of the organisation."""
    return Delegation(account, f"administer {service_principal}")


def appoints_administrator(service_principal: str, account_input: str) -> Modelled:
    """Return the row of a type that makes the account in one of its inputs a service's delegated administrator.

    Such a type needs no listing, because Organizations lists the administrators of every service.
    """

    def read(plan: Plan, resource: PlannedResource) -> None:
        plan.state(resource, administration(resource[account_input] or resource.account, service_principal))

    return Modelled(read, despite=(account_input,))
