"""Pulumi's ResourceProvider service."""

import functools
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import grpc
from google.protobuf import empty_pb2, json_format, struct_pb2

from bulkhead.deploy.pulumi_internals import plugin_pb2, provider_pb2, provider_pb2_grpc, status_pb2
from bulkhead.sandbox.adapter import changes
from bulkhead.sandbox.adapter.catalog import Catalog
from bulkhead.sandbox.adapter.launch import ProviderError, ProviderProcess
from bulkhead.sandbox.adapter.naming import PROVIDER_TOKEN
from bulkhead.sandbox.adapter.resources import AttributeChange, PartialError, Properties, ResourceType
from bulkhead.sandbox.adapter.terraform import Terraform
from bulkhead.sandbox.adapter.values import PULUMI_UNKNOWN, encode, revealed, to_terraform

_Call = Callable[["AwsProvider", Any, Any], Any]


def start(process: ProviderProcess) -> tuple[grpc.Server, int]:
    """Serve the engine's calls with this provider process, and return the server with its port on loopback."""
    # Most calls wait for the sandbox, so each needs a thread of its own.
    server = grpc.server(ThreadPoolExecutor(256), options=[("grpc.max_receive_message_length", -1)])
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(AwsProvider(Terraform(process)), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    return server, port


def _reporting(method: _Call) -> _Call:
    """Wrap a method so that a `ProviderError` reaches the engine as a gRPC status."""

    @functools.wraps(method)
    def call(self: "AwsProvider", request: Any, context: Any) -> Any:
        try:
            return method(self, request, context)
        except ProviderError as error:
            if isinstance(error, PartialError):
                context.set_trailing_metadata([("grpc-status-details-bin", _still_exists(error, request))])
            return context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return call


class AwsProvider(provider_pb2_grpc.ResourceProviderServicer):
    """The service for one provider resource. The engine configures it before any call on a resource."""

    def __init__(self, terraform: Terraform) -> None:
        self._terraform, self._catalog = terraform, Catalog(terraform)

    def GetPluginInfo(self, request: Any, context: Any) -> Any:
        return plugin_pb2.PluginInfo(version=version("pulumi-aws"))

    def CheckConfig(self, request: Any, context: Any) -> Any:
        return provider_pb2.CheckResponse(inputs=request.news)

    def DiffConfig(self, request: Any, context: Any) -> Any:
        old, new = _plain(request.old_inputs) or _plain(request.olds), _plain(request.news)
        keys = sorted(key for key in old | new if not key.startswith("__") and old.get(key) != new.get(key))
        moved = old.get("region") is not None and new.get("region") != PULUMI_UNKNOWN
        return _diff([AttributeChange(key, key not in old, key not in new, key == "region" and moved) for key in keys])

    @_reporting
    def Configure(self, request: Any, context: Any) -> Any:
        shape = self._catalog.schema(PROVIDER_TOKEN).shape
        given = _plain(request.args)
        settings = {}
        for field in shape.fields.values():
            value = revealed(given.get(field.key))
            # All but strings arrive as JSON.
            settings[field.key] = (
                json.loads(value) if isinstance(value, str) and field.shape.kind != "string" else value
            )
        config = encode(to_terraform(settings, shape))
        prepared = self._terraform.call("PrepareProviderConfig", config=config).prepared_config
        self._terraform.call("Configure", terraform_version="1.11.0", config=prepared if prepared.msgpack else config)
        return provider_pb2.ConfigureResponse(acceptSecrets=True, supportsPreview=True)

    def Check(self, request: Any, context: Any) -> Any:
        name = request.urn.rpartition("::")[2]
        try:
            inputs = self._type(request.urn).check(_plain(request.news), _plain(request.olds), name, request.randomSeed)
        except ProviderError as error:
            return provider_pb2.CheckResponse(failures=[provider_pb2.CheckFailure(reason=str(error))])
        return provider_pb2.CheckResponse(inputs=_struct(inputs))

    @_reporting
    def Diff(self, request: Any, context: Any) -> Any:
        return _diff(self._type(request.urn).diff(*_before_and_after(request)))

    @_reporting
    def Create(self, request: Any, context: Any) -> Any:
        outputs = self._type(request.urn).apply(None, _plain(request.properties), preview=request.preview)
        return provider_pb2.CreateResponse(id="" if request.preview else _id(outputs), properties=_struct(outputs))

    @_reporting
    def Update(self, request: Any, context: Any) -> Any:
        outputs = self._type(request.urn).apply(*_before_and_after(request), preview=request.preview)
        return provider_pb2.UpdateResponse(properties=_struct(outputs))

    @_reporting
    def Read(self, request: Any, context: Any) -> Any:
        kind, state, inputs = self._type(request.urn), _plain(request.properties), _plain(request.inputs)
        if "__meta" in state:
            outputs = kind.read(state, inputs)
        else:
            outputs, inputs = kind.adopt(request.id) or (None, inputs)
        if outputs is None:
            return provider_pb2.ReadResponse()  # A response with no ID says that the resource is gone.
        return provider_pb2.ReadResponse(id=_id(outputs), properties=_struct(outputs), inputs=_struct(inputs))

    @_reporting
    def Delete(self, request: Any, context: Any) -> Any:
        self._type(request.urn).delete(_plain(request.properties))
        return empty_pb2.Empty()

    @_reporting
    def Invoke(self, request: Any, context: Any) -> Any:
        result = self._of_token(request.tok).look_up(_plain(request.args))
        return provider_pb2.InvokeResponse(**{"return": _struct(result)})  # type: ignore[arg-type]

    def Cancel(self, request: Any, context: Any) -> Any:
        """Let the calls under way finish, as an interrupted one could create a resource that no state knows of."""
        return empty_pb2.Empty()

    def _type(self, urn: str) -> ResourceType:
        return self._of_token(urn.split("::")[2].rpartition("$")[2])

    def _of_token(self, token: str) -> ResourceType:
        return ResourceType(self._terraform, self._catalog.schema(token))


def _plain(struct: struct_pb2.Struct) -> Properties:
    return json_format.MessageToDict(struct)


def _struct(properties: Properties) -> struct_pb2.Struct:
    struct = struct_pb2.Struct()
    struct.update(properties)
    return struct


def _before_and_after(request: Any) -> tuple[Properties, Properties]:
    outputs = _plain(request.olds)
    return outputs, changes.ignoring(request.ignoreChanges, _plain(request.news), outputs)


def _id(outputs: Properties) -> str:
    """Return a resource's ID. Some newer types have none, but the engine needs one. The adapter never reads it."""
    found = (outputs.get(key) for key in ("id", "arn", "name"))
    return next((value for value in found if value and isinstance(value, str)), "missing ID")


def _diff(found: list[AttributeChange]) -> provider_pb2.DiffResponse:
    def kind(change: AttributeChange) -> Any:
        verb = "ADD" if change.added else "DELETE" if change.removed else "UPDATE"
        return f"{verb}_REPLACE" if change.replaces else verb

    return provider_pb2.DiffResponse(
        changes=provider_pb2.DiffResponse.DIFF_SOME if found else provider_pb2.DiffResponse.DIFF_NONE,
        diffs=[change.key for change in found],
        replaces=[change.key for change in found if change.replaces],
        detailedDiff={change.key: provider_pb2.PropertyDiff(kind=kind(change)) for change in found},
        hasDetailedDiff=True,
    )


def _still_exists(error: PartialError, request: Any) -> bytes:
    """Return the status that tells the engine to record a resource whose creation failed part of the way."""
    status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=str(error))
    status.details.add().Pack(
        provider_pb2.ErrorResourceInitFailed(
            id=_id(error.outputs), properties=_struct(error.outputs), reasons=error.reasons, inputs=request.properties
        )
    )
    return status.SerializeToString()
