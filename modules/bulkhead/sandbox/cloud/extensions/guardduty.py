"""GuardDuty: GetAdministratorAccount answers with the field names that AWS sends, as a client drops any others."""

from typing import Any

from moto.guardduty.models import GuardDutyBackend

from bulkhead.sandbox.cloud.patching import Method, around


@around(GuardDutyBackend)
def get_administrator_account(original: Method, backend: Any, detector_id: str) -> Any:
    if not (found := original(backend, detector_id).get("Administrator")):
        return {}
    return {"administrator": {"accountId": found["AccountId"], "relationshipStatus": found["RelationshipStatus"]}}
