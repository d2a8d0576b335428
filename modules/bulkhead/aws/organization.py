"""The organisation: its units, its accounts and the policies that bind them."""

from collections.abc import Mapping, Sequence

import pulumi
import pulumi_aws as aws
from pulumi import Output

from bulkhead.aws import guardrails, policy
from bulkhead.aws.component import SETTLE_SECONDS, Component, settled
from bulkhead.spec import names
from bulkhead.spec.model import Lab

_AT_ONCE = 4  # Organizations creates at most five accounts at a time


class Organization(Component):
    """Makes the caller's account the management account, and one member account for each part of the lab."""

    def __init__(
        self, name: str, lab: Lab, *, settle_seconds: int = SETTLE_SECONDS, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__(name, opts)
        self._lab = lab
        self._accounts: dict[str, aws.organizations.Account] = {}
        organization = self._organization = aws.organizations.Organization(
            name,
            feature_set="ALL",
            enabled_policy_types=["SERVICE_CONTROL_POLICY"],
            aws_service_access_principals=["cloudtrail.amazonaws.com"],  # before any organisation trail
            # Both lists are exhaustive: an update would switch off what others have enabled since, such as SSO.
            opts=self.child(
                ignore_changes=["awsServiceAccessPrincipals", "enabledPolicyTypes"], protect=lab.keeps_data
            ),
        )
        root = organization.roots[0].id
        security, infrastructure, tenants, quarantine = units = [
            aws.organizations.OrganizationalUnit(unit.lower(), name=unit, parent_id=root, opts=self.child())
            for unit in ("Security", "Infrastructure", "Tenants", "Quarantine")
        ]

        self._account(names.AUDIT, security, {})
        platform = self._account(names.PLATFORM, infrastructure, {})
        for tenant in sorted(lab.tenants, key=lambda tenant: tenant.name):
            self._account(tenant.name, tenants, tenant.tags)

        self._guardrail("members", guardrails.for_members(lab.name, lab.region), units)
        self._guardrail("tenants", guardrails.for_tenants(lab.name, lab.region, platform.id), [tenants])
        self._guardrail("quarantine", guardrails.for_quarantine(lab.name), [quarantine])

        self.organization_id = organization.id
        self.management_account_id = organization.master_account_id
        self.account_ids = {
            owner: settled(account.id, account.joined_timestamp, 2 * settle_seconds)
            for owner, account in self._accounts.items()
        }
        self.tenants_path = Output.concat(organization.id, "/", root, "/", tenants.id, "/")
        self.register_outputs({"account_ids": self.account_ids})

    def _account(
        self, owner: str, unit: aws.organizations.OrganizationalUnit, tags: Mapping[str, str]
    ) -> aws.organizations.Account:
        earlier = list(self._accounts.values())
        self._accounts[owner] = aws.organizations.Account(
            owner,
            name=names.account(self._lab.name, owner),
            email=self._lab.email(owner),
            parent_id=unit.id,
            close_on_deletion=False,  # closing would destroy its snapshots and keys
            tags={**tags, "bulkhead:account": owner},
            opts=self.child(
                depends_on=earlier[-_AT_ONCE : 1 - _AT_ONCE],
                ignore_changes=["email"],  # a new address would replace the account
                retain_on_delete=self._lab.keeps_data,  # outside the organisation, no guardrail would bind it
            ),
        )
        return self._accounts[owner]

    def _guardrail(
        self,
        name: str,
        statements: Sequence[policy.Statement],
        units: Sequence[aws.organizations.OrganizationalUnit],
    ) -> None:
        scp = aws.organizations.Policy(
            name,
            name=f"{self._lab.name}-{name}",
            description=f"Guardrails for {name}",
            type="SERVICE_CONTROL_POLICY",
            content=policy.document(*statements),
            opts=self.child(depends_on=[self._organization]),
        )
        for unit in units:
            aws.organizations.PolicyAttachment(
                f"{name}-{unit.pulumi_resource_name}", policy_id=scp.id, target_id=unit.id, opts=self.child()
            )
