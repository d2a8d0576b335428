"""A request to the registry, read as the call to ECR that AWS would check it as."""

import json
import re
from dataclasses import dataclass
from typing import Any, Self

from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Request, Response

from bulkhead.sandbox.control import ORIGIN_HEADER

_REGISTRY = r"(?P<account>\d{12})\.dkr\.ecr\.(?P<region>[a-z]{2}(?:-[a-z]+)+-\d)\.amazonaws\.com"
_NAME = r"[a-z0-9]+(?:[._-][a-z0-9]+)*"
_PATH = re.compile(
    rf"{_REGISTRY}/(?P<repository>{_NAME}(?:/{_NAME})*)/(?P<kind>blobs/uploads|blobs|manifests|referrers|tags)/"
    r"(?P<reference>(?!\.)[\w.:-]*)",
    re.ASCII,
)
_OPERATIONS = {
    ("HEAD", "blobs"): "BatchCheckLayerAvailability",
    ("GET", "blobs"): "GetDownloadUrlForLayer",
    ("POST", "blobs/uploads"): "InitiateLayerUpload",
    ("PATCH", "blobs/uploads"): "UploadLayerPart",
    ("PUT", "blobs/uploads"): "CompleteLayerUpload",
    ("HEAD", "manifests"): "BatchGetImage",
    ("GET", "manifests"): "BatchGetImage",
    ("PUT", "manifests"): "PutImage",
    ("GET", "referrers"): "BatchGetImage",
    ("GET", "tags"): "ListImages",
}


def is_for_the_registry(environ: dict[str, Any]) -> bool:
    """Return whether a request is an OCI client's. Some of AWS's own APIs also have paths that start with /v2/."""
    return bool(f"{environ['PATH_INFO']}/".startswith("/v2/")) and "AWS4" not in environ.get("HTTP_AUTHORIZATION", "")


def error(status: int, code: str, message: str) -> Response:
    """Return an error in the form of the OCI distribution API."""
    return Response(json.dumps({"errors": [{"code": code, "message": message}]}), status, mimetype="application/json")


@dataclass(frozen=True)
class RegistryRequest:
    """What a request to the registry asks for."""

    account: str
    region: str
    repository: str
    kind: str
    reference: str
    operation: str
    made: int = 0
    """When its repository was created. One that is deleted and created again has none of the old bytes."""

    @classmethod
    def of(cls, request: Request) -> Self | None:
        """Read a request. Its host names the registry, as on AWS; on loopback, that name begins the path."""
        path, host = request.path.removeprefix("/v2/"), request.headers.get("Host", "").removesuffix(":443")
        found = _PATH.fullmatch(f"{host}/{path}" if re.fullmatch(_REGISTRY, host) else path)
        operation = found and _OPERATIONS.get((request.method, found["kind"]))
        return (
            cls(found["account"], found["region"], found["repository"], found["kind"], found["reference"], operation)
            if found and operation
            else None
        )

    @property
    def stored_as(self) -> str:
        return f"/v2/{self.account}/{self.region}/{self.made}/{self.repository}/{self.kind}"

    def as_a_call(self, request: Request, key: str) -> tuple[dict[str, Any], bytes]:
        """Return the WSGI environment and the body of the equivalent call to ECR."""
        parameters: dict[str, object] = {"registryId": self.account, "repositoryName": self.repository}
        if self.operation == "PutImage":
            parameters["imageDigest" if ":" in self.reference else "imageTag"] = self.reference
        headers = {name: request.headers[name] for name in ("User-Agent", ORIGIN_HEADER) if name in request.headers}
        headers["Authorization"] = f"AWS4-HMAC-SHA256 Credential={key}/00000000/{self.region}/ecr/aws4_request"
        headers["X-Amz-Target"] = f"AmazonEC2ContainerRegistry_V20150921.{self.operation}"
        body, base = json.dumps(parameters).encode(), f"https://api.ecr.{self.region}.amazonaws.com"
        built = EnvironBuilder(
            "/", base, None, "POST", headers=headers.items(), data=body, content_type="application/x-amz-json-1.1"
        )
        return {**built.get_environ(), "REMOTE_ADDR": request.remote_addr}, body
