"""The lab's accounts as the organisation lists them. This needs no Pulumi state."""

from collections.abc import Iterator
from dataclasses import dataclass

from bulkhead.aws_client import Caller, CallError
from bulkhead.deploy.machine_checks import DoctorCheck
from bulkhead.services.base.responses import Item
from bulkhead.spec import names
from bulkhead.spec.model import Lab


@dataclass(frozen=True)
class Accounts:
    """The accounts of a lab's organisation, and the ways into each."""

    lab: Lab
    management: Caller
    listed: list[Item]
    """Every account of the organisation. The list is empty while there is no organisation."""

    @classmethod
    def read(cls, lab: Lab, management: Caller) -> "Accounts":
        exists = management.one("organizations describe_organization", absent="AWSOrganizationsNotInUseException")
        return cls(lab, management, management.listed("organizations list_accounts", "Accounts") if exists else [])

    def id_of(self, owner: str) -> str | None:
        """Return the ID of an owner's account, or None if `up` has yet to create it."""
        made = self._made_for(owner)
        return self.lab.existing_accounts.get(owner) or (made["Id"] if made else None)

    @property
    def missing(self) -> list[str]:
        """The owners whose accounts do not exist yet."""
        return [owner for owner in self.lab.member_accounts if self.id_of(owner) is None]

    def role_arn(self, owner: str, role_name: str) -> str:
        return f"arn:aws:iam::{self.id_of(owner)}:role/{role_name}"

    def administrator(self, owner: str) -> Caller:
        """Return a caller that has assumed the organisation's administrator role in an account."""
        return self.management.assuming(self.role_arn(owner, names.BOOTSTRAP_ROLE))

    def reader(self, owner: str) -> Caller:
        """Enter the account as its verifier or, until its stack has made that role, as its administrator."""
        try:
            return self.management.assuming(self.role_arn(owner, names.iam(self.lab.name, names.VERIFIER)))
        except CallError:
            return self.administrator(owner)

    def email_checks(self) -> Iterator[DoctorCheck]:
        """Note each root address that differs from the lab file's. `up` leaves it, as a change replaces the account."""
        for owner in self.lab.member_accounts:
            made, wanted = self._made_for(owner), self.lab.email(owner)
            if made and made["Email"].lower() != wanted.lower():
                yield DoctorCheck(
                    f"{owner}: root address",
                    "note",
                    f"it is {made['Email']}, and the lab file has {wanted}; change it with "
                    f"`aws account start-primary-email-update --account-id {made['Id']} --primary-email {wanted}`",
                )

    def _made_for(self, owner: str) -> Item | None:
        if owner in self.lab.existing_accounts:
            return None
        name = names.account(self.lab.name, owner)
        namesakes = [account for account in self.listed if account["Name"] == name]
        # A closed account stays in the list for months, under its name.
        return next((account for account in namesakes if _state(account) == "ACTIVE"), None)


def _state(account: Item) -> str:
    return str(account.get("State") or account.get("Status") or "ACTIVE")
