"""EKS: access entries and their policies, Pod Identity associations, and add-ons. moto has none of them."""

import uuid
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, EmptyResult
from moto.core.utils import utcnow
from moto.eks.responses import EKSResponse

from bulkhead.sandbox.cloud.extensions.eks import body_of, cluster_of, updated
from bulkhead.sandbox.cloud.patching import extra, missing


@dataclass(frozen=True)
class _Kind:
    """One kind of thing that a cluster holds, each a dictionary in the API's own shape."""

    arn_type: str
    key: str
    arn_key: str

    def all(self, call: Any) -> dict[str, Any]:
        return extra(cluster_of(call), self.arn_type)

    def create(self, call: Any, **defaults: Any) -> Any:
        cluster, now = cluster_of(call), utcnow()
        item = {"clusterName": cluster.name, "createdAt": now, "modifiedAt": now, "tags": {}} | defaults | body_of(call)
        if item[self.key] in self.all(call):
            raise ServiceException("ResourceInUseException", f"{item[self.key]} exists already")
        item[self.arn_key] = f"{cluster.arn.replace(':cluster/', f':{self.arn_type}/')}/{uuid.uuid4()}"
        extra(cluster, "tags")[item[self.arn_key]] = item["tags"]
        self.all(call)[item[self.key]] = item
        return item

    def get(self, call: Any) -> Any:
        name = unquote(call.uri_match[self.key])
        if name not in self.all(call):
            raise ServiceException("ResourceNotFoundException", f"{name} was not found")
        return self.all(call)[name]

    def update(self, call: Any) -> Any:
        self.get(call).update(body_of(call), modifiedAt=utcnow())
        return self.get(call)

    def delete(self, call: Any) -> Any:
        item = self.all(call).pop(self.get(call)[self.key])
        del extra(cluster_of(call), "tags")[item[self.arn_key]]
        return item


_ENTRIES = _Kind("access-entry", "principalArn", "accessEntryArn")
_POD_IDENTITIES = _Kind("podidentityassociation", "associationId", "associationArn")
_ADDONS = _Kind("addon", "addonName", "addonArn")


@missing(EKSResponse)
def create_access_entry(call: Any) -> Any:
    if cluster_of(call).access_config["authenticationMode"] == "CONFIG_MAP":
        raise ServiceException("InvalidRequestException", "The cluster's authentication mode must include API")
    principal = body_of(call)["principalArn"]
    session = f"arn:aws:sts::{principal.split(':')[4]}:assumed-role/{principal.rpartition('/')[2]}/{{{{SessionName}}}}"
    username = session if ":role/" in principal else principal
    entry = _ENTRIES.create(call, type="STANDARD", username=username, kubernetesGroups=[], policies={})
    return ActionResult({"accessEntry": entry})


@missing(EKSResponse)
def describe_access_entry(call: Any) -> Any:
    return ActionResult({"accessEntry": _ENTRIES.get(call)})


@missing(EKSResponse)
def update_access_entry(call: Any) -> Any:
    return ActionResult({"accessEntry": _ENTRIES.update(call)})


@missing(EKSResponse)
def delete_access_entry(call: Any) -> Any:
    _ENTRIES.delete(call)
    return EmptyResult()


@missing(EKSResponse)
def list_access_entries(call: Any) -> Any:
    return ActionResult({"accessEntries": list(_ENTRIES.all(call))})


@missing(EKSResponse)
def associate_access_policy(call: Any) -> Any:
    entry = _ENTRIES.get(call)
    policy = body_of(call) | {"associatedAt": utcnow(), "modifiedAt": utcnow()}
    entry["policies"][policy["policyArn"]] = policy
    return ActionResult(entry | {"associatedAccessPolicy": policy})


@missing(EKSResponse)
def disassociate_access_policy(call: Any) -> Any:
    arn = unquote(call.uri_match["policyArn"])
    if not _ENTRIES.get(call)["policies"].pop(arn, None):
        raise ServiceException("ResourceNotFoundException", f"{arn} is not associated")
    return EmptyResult()


@missing(EKSResponse)
def list_associated_access_policies(call: Any) -> Any:
    entry = _ENTRIES.get(call)
    return ActionResult(entry | {"associatedAccessPolicies": list(entry["policies"].values())})


@missing(EKSResponse)
def create_pod_identity_association(call: Any) -> Any:
    association_id = f"a-{uuid.uuid4().hex[:17]}"
    return ActionResult(
        {"association": _POD_IDENTITIES.create(call, associationId=association_id, disableSessionTags=False)}
    )


@missing(EKSResponse)
def describe_pod_identity_association(call: Any) -> Any:
    return ActionResult({"association": _POD_IDENTITIES.get(call)})


@missing(EKSResponse)
def update_pod_identity_association(call: Any) -> Any:
    return ActionResult({"association": _POD_IDENTITIES.update(call)})


@missing(EKSResponse)
def delete_pod_identity_association(call: Any) -> Any:
    return ActionResult({"association": _POD_IDENTITIES.delete(call)})


@missing(EKSResponse)
def list_pod_identity_associations(call: Any) -> Any:
    filters = {key: call.querystring[key][0] for key in ("namespace", "serviceAccount") if key in call.querystring}
    found = [
        association for association in _POD_IDENTITIES.all(call).values() if filters.items() <= association.items()
    ]
    return ActionResult({"associations": found})


@missing(EKSResponse)
def create_addon(call: Any) -> Any:
    return ActionResult({"addon": _ADDONS.create(call, status="ACTIVE", addonVersion="v1.0.0-eksbuild.1")})


@missing(EKSResponse)
def describe_addon(call: Any) -> Any:
    return ActionResult({"addon": _ADDONS.get(call)})


@missing(EKSResponse)
def update_addon(call: Any) -> Any:
    _ADDONS.update(call)
    return updated()


@missing(EKSResponse)
def delete_addon(call: Any) -> Any:
    return ActionResult({"addon": _ADDONS.delete(call) | {"status": "DELETING"}})


@missing(EKSResponse)
def list_addons(call: Any) -> Any:
    return ActionResult({"addons": list(_ADDONS.all(call))})
