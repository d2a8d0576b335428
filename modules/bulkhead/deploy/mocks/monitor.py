"""A stand-in for the engine, which records each resource with the options that decide what becomes of it."""

import hashlib
import json
import os
from typing import Any

import pulumi
from google.protobuf import json_format, struct_pb2

from bulkhead.deploy.pulumi_internals import MockMonitor, is_secret, resource_pb2
from bulkhead.deploy.state import short_type
from bulkhead.estate.placeholders import MANAGEMENT_ACCOUNT_ID, Placeholders

_IMAGES = "aws:ssm/getParameter:getParameter"


class Monitor(MockMonitor, pulumi.runtime.Mocks):
    """The resource monitor and the mocks for all of a lab's stacks. `planned` collects their resources by URN."""

    def __init__(self) -> None:
        super().__init__(self)
        self.stack = ""
        self.planned: dict[str, dict[str, Any]] = {}
        self.exports: dict[str, Any] = {}
        self._providers: dict[str, tuple[str, str, dict[str, str]]] = {}
        self._former: dict[str, list[str]] = {}
        self._outputs = Placeholders()

    def new_resource(self, args: pulumi.runtime.MockResourceArgs) -> tuple[str, dict[str, Any]]:
        """Answer a reference to another stack, which is the only resource that gets here."""
        return args.name, {"outputs": self.exports.get(args.name.rpartition("/")[2], {})}

    def call(self, args: pulumi.runtime.MockCallArgs) -> tuple[dict[str, Any], list[tuple[str, str]]]:
        if args.token != _IMAGES:
            raise pulumi.RunError(f"{args.token} needs a cloud to answer it; pass its result in")
        return {"insecureValue": f"ami-{hashlib.sha256(args.args['name'].encode()).hexdigest()[:17]}"}, []

    def ReadResource(self, request: Any) -> Any:
        """Record a resource that exists already. A plan knows only what the program says of it."""
        if not request.type.startswith("aws:"):
            return super().ReadResource(request)  # type: ignore[no-untyped-call]
        urn, inputs = (
            self._urn(request.parent, request.type, request.name),
            _plain(json_format.MessageToDict(request.properties)),
        )
        options = resource_pb2.RegisterResourceRequest(type=request.type, name=request.name, provider=request.provider)
        self._former[urn] = []
        outputs = struct_pb2.Struct()
        outputs.update(self._plan(options, urn, inputs)[1])
        self.planned[urn] |= {"id": request.id, "made_up": [], "existing": True}
        return resource_pb2.ReadResourceResponse(urn=urn, properties=outputs)

    def RegisterResource(self, request: Any) -> Any:
        urn = self._urn(request.parent, request.type, request.name)
        if urn in self._former:
            raise pulumi.RunError(f"two resources are both {urn}; rename one")
        self._former[urn] = self._former_urns(request)
        given, resource_id = json_format.MessageToDict(request.object), ""
        inputs = _plain(given)
        if request.type == "pulumi:providers:aws":
            roles, tags = json.loads(inputs.get("assumeRoles", "[]")), json.loads(inputs.get("defaultTags", "{}"))
            account = roles[-1]["roleArn"].split(":")[4] if roles else MANAGEMENT_ACCOUNT_ID
            self._providers[urn], resource_id = (account, inputs.get("region", ""), tags.get("tags", {})), "provider"
        elif request.custom:
            resource_id, made = self._plan(request, urn, inputs)
            given = made | {key: value for key, value in given.items() if inputs.get(key) == made.get(key)}
        outputs = struct_pb2.Struct()
        outputs.update(given)
        return resource_pb2.RegisterResourceResponse(urn=urn, id=resource_id, object=outputs)

    def _plan(self, request: Any, urn: str, inputs: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        provider = request.provider.rpartition("::")[0]
        account, region, tags = self._providers.get(provider, (MANAGEMENT_ACCOUNT_ID, "", {}))
        kind = short_type(request.type)
        region = inputs.get("region") or region
        own_tags = inputs.get("tags", {})
        inputs = inputs | {"tagsAll": tags | own_tags if isinstance(own_tags, dict) else own_tags}
        resource_id, values, made_up = self._outputs.of(kind, urn, account, region, inputs)
        self.planned[urn] = {
            "stack": self.stack,
            "type": kind,
            "name": request.name,
            "id": resource_id,
            "account": account,
            "region": region,
            "values": values,
            "urn": urn,
            "inputs": inputs,
            "made_up": made_up,
            "former_urns": self._former[urn],
            "depends_on": {
                key: list(sources.urns) for key, sources in request.propertyDependencies.items() if sources.urns
            },
            "ignored": list(request.ignoreChanges),
            "replaced_on": list(request.replaceOnChanges),
            "deleted_first": request.deleteBeforeReplace,
            "protected": request.protect,
            "retained": request.retainOnDelete,
        }
        return resource_id, values

    def _urn(self, parent: str, kind: str, name: str) -> str:
        above = parent.split("::")[2] if parent else ""
        kinds = kind if above in ("", "pulumi:pulumi:Stack") else f"{above}${kind}"
        return f"urn:pulumi:{self.stack}::bulkhead::{kinds}::{name}"

    def _former_urns(self, request: Any) -> list[str]:
        """Return a resource's earlier URNs, from its own aliases and its parent's.

        A name that starts with its parent's name follows the parent's alias.
        """
        found, own = list(request.aliasURNs), [(request.type, request.name)]
        for alias in request.aliases:
            if alias.urn:
                found.append(alias.urn)
                continue
            own.append((alias.spec.type or request.type, alias.spec.name or request.name))
            found.append(self._urn("" if alias.spec.noParent else alias.spec.parentUrn or request.parent, *own[-1]))
        parent_name = request.parent.split("::", 3)[-1]
        for parent in self._former.get(request.parent, ()):
            for kind, name in own:
                renamed = parent.split("::", 3)[-1] + name.removeprefix(parent_name)
                found.append(self._urn(parent, kind, renamed if name.startswith(parent_name) else name))
        return found


def _plain(value: Any) -> Any:
    """Return a value with whole numbers as integers, and with each secret replaced by a salted digest."""
    if isinstance(value, dict):
        if is_secret(value):
            salted = json.dumps([os.environ.get("BULKHEAD_SALT"), value], sort_keys=True)
            return f"[secret {hashlib.sha256(salted.encode()).hexdigest()[:16]}]"
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
