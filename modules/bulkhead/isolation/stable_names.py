"""Names for the IDs that AWS generates, so that a plan and its deployment describe their access in the same words."""

import re
from collections.abc import Mapping
from functools import cached_property

from bulkhead.estate.model import Estate

_GENERATED = re.compile(
    r"(?i:oidc\.eks\.[\w.-]+/id/\w+)|\b(?:vpce?|o)-[0-9a-z]+|\bA(?:ROA|IDA)[A-Z0-9]+|(?<![0-9a-f])\d{12}(?![0-9a-f])"
)


class StableNames:
    """The names of one estate's generated IDs."""

    def __init__(self, estate: Estate, owners: Mapping[str, str]) -> None:
        self._estate, self._owners = estate, owners

    def of(self, text: str) -> str:
        """Return the text with each ID that the estate knows replaced by a name."""
        if (resource := self._estate.access.resources.get(text)) and not text.endswith(resource.name):
            text = f"{resource.account}/{resource.kind}/{resource.name}"
        return _GENERATED.sub(lambda match: self._names.get(match[0].lower(), match[0]), text)

    @cached_property
    def _names(self) -> dict[str, str]:
        access, network, owner_of = self._estate.access, self._estate.network, self._owners.get
        names = {vpc.id: f"{owner_of(vpc.account, vpc.account)}/vpc/{vpc.name}" for vpc in network.vpcs.values()}
        for endpoint in network.endpoints.values():
            service = endpoint.service.split(".", 3)[-1]
            names[endpoint.id] = f"{names.get(endpoint.vpc_id, endpoint.vpc_id)}/endpoint/{service}"
        for identity in access.identities.values():
            names[identity.unique_id] = f"{owner_of(identity.account, identity.account)}/{identity.name}"
        names |= {issuer: f"{owner_of(account, account)}/cluster" for issuer, account in access.issuers.items()}
        names |= {account.organization_id: "the-organization" for account in access.accounts.values()}
        return {generated.lower(): name for generated, name in (names | dict(self._owners)).items()}
