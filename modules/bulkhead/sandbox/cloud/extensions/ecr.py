"""ECR: logins that stand for their caller, true digests, and tags that move without taking an image with them."""

import base64
import json
import time
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.ecr.models import ECRBackend, Image
from moto.ecr.responses import ECRResponse

from bulkhead.artifacts.versions import digest_of
from bulkhead.sandbox.cloud.authorizer import CALL, SESSIONS
from bulkhead.sandbox.cloud.call import Call
from bulkhead.sandbox.cloud.patching import Method, around, instead

_LOGIN_SECONDS = 12 * 3600


@instead(ECRResponse)
def get_authorization_token(response: Any) -> Any:
    environ, expires = response.normalized_request.environ, int(time.time()) + _LOGIN_SECONDS
    call: Call = environ[CALL]
    password = environ[SESSIONS].login(call.access_key or "", call.session_token, expires)
    login = {"authorizationToken": base64.b64encode(f"AWS:{password}".encode()).decode(), "expiresAt": expires}
    accounts = response._get_param("registryIds") or [response.current_account]
    places = ({"proxyEndpoint": f"https://{account}.dkr.ecr.{response.region}.amazonaws.com"} for account in accounts)
    return ActionResult({"authorizationData": [login | place for place in places]})


@instead(ECRBackend)
def put_image(
    backend: Any, name: str, manifest: str, tag: str | None, kind: str | None = None, claimed: str | None = None
) -> Any:
    repository, digest = backend._get_repository(name), digest_of(manifest.encode())
    try:
        kind = kind or json.loads(manifest)["mediaType"]
    except (ValueError, KeyError, TypeError):
        raise ServiceException("InvalidParameterException", "The manifest is not JSON with a mediaType") from None
    if claimed not in (None, digest):
        raise ServiceException("ImageDigestDoesNotMatchException", f"The manifest's digest is {digest}")
    image = next((stored for stored in repository.images if stored.image_digest == digest), None)
    if image and (tag is None or tag in image.image_tags):
        raise ServiceException("ImageAlreadyExistsException", f"{digest} is already in {name}")
    for holder in (stored for stored in repository.images if tag in stored.image_tags):
        if repository.is_tag_immutable():
            message = f"The image tag '{tag}' already exists in the '{name}' repository, and the tag is immutable"
            raise ServiceException("ImageTagAlreadyExistsException", message)
        holder.image_tags.remove(tag)
        holder.image_tag = next(reversed(holder.image_tags), None)
    if not image:
        repository.images.append(image := Image(backend.account_id, None, manifest, name, kind, digest))
    if tag:
        image.update_tag(tag)
    return image


@around(ECRBackend)
def batch_delete_image(
    original: Method, backend: Any, name: str, registry_id: Any = None, image_ids: Any = None
) -> Any:
    """Refuse to delete an image while an index lists it."""
    manifests = (json.loads(image.image_manifest) for image in backend._get_repository(name).images)
    listed = {child.get("digest") for manifest in manifests for child in manifest.get("manifests") or ()}
    held = [image_id for image_id in image_ids or () if image_id.get("imageDigest") in listed]
    free = [image_id for image_id in image_ids or () if image_id not in held]
    answer = original(backend, name, registry_id, free) if free or not held else {"imageIds": [], "failures": []}
    why = {
        "failureCode": "ImageReferencedByManifestList",
        "failureReason": "Requested image referenced by manifest list",
    }
    answer["failures"] += [{"imageId": image_id} | why for image_id in held]
    return answer
