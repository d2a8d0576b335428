"""The routes of an OpenAPI document, as both kinds of API Gateway import them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from bulkhead.services.base.documents import json_object
from bulkhead.services.base.planned import CannotReadError
from bulkhead.services.base.responses import Item

_METHODS = {name: name.upper() for name in ("get", "put", "post", "delete", "options", "head", "patch")}
_METHODS["x-amazon-apigateway-any-method"] = "ANY"


@dataclass(frozen=True)
class ApiRoute:
    """One method on one path of an API."""

    key: str
    """This is the method and the path, such as "GET /orders", or a name such as "$default"."""
    has_authoriser: bool
    issuers: Sequence[str] = ()
    """Its authoriser accepts the tokens of these issuers or user pools."""
    has_backend: bool = True
    """This is false if API Gateway answers by itself."""

    @property
    def is_open(self) -> bool:
        """Return whether anyone can use it. A browser's preflight that reaches no backend does not count."""
        return not self.has_authoriser and (self.has_backend or not self.key.startswith("OPTIONS "))


def load(body: str) -> Item:
    """Return a document that is given as JSON or as YAML."""
    with suppress(CannotReadError):
        return json_object(body, "body")
    with suppress(YAMLError, RecursionError):
        if isinstance(document := YAML(typ="safe", pure=True).load(body), dict):
            return document
    raise CannotReadError("its body is not an OpenAPI document in JSON or YAML")


def routes(document: Item) -> Iterator[ApiRoute]:
    """Yield each operation. Only its own `security` counts, because API Gateway ignores most of the document's."""
    schemes = (document.get("components") or {}).get("securitySchemes") or document.get("securityDefinitions") or {}
    for path, operations in (document.get("paths") or {}).items():
        if "$ref" in operations:
            raise CannotReadError("a path of its body is a reference, which is not followed")
        for name, method in _METHODS.items():
            if (operation := operations.get(name)) is None:
                continue
            used = [schemes[scheme] for required in operation.get("security") or () for scheme in required]
            authorisers = [found for scheme in used if (found := scheme.get("x-amazon-apigateway-authorizer"))]
            kinds = [scheme.get("x-amazon-apigateway-authtype") for scheme in used]
            kinds.append((operation.get("x-amazon-apigateway-auth") or {}).get("type"))
            is_signed = any(str(kind).lower() in ("awssigv4", "aws_iam") for kind in kinds)
            is_mock = str((operation.get("x-amazon-apigateway-integration") or {}).get("type")).lower() == "mock"
            issuers = [issuer for authoriser in authorisers for issuer in _issuers(authoriser)]
            key = "$default" if path == "/$default" else f"{method} {path}"
            yield ApiRoute(key, is_signed or bool(authorisers), issuers, not is_mock)


def _issuers(authoriser: Item) -> list[str]:
    issuer = (authoriser.get("jwtConfiguration") or {}).get("issuer")
    return [issuer] if issuer else authoriser.get("providerARNs") or []
