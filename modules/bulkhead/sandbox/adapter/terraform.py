"""A client of terraform-provider-aws, over Terraform's plugin protocol 5."""

from typing import Any, Self

import grpc
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from bulkhead.sandbox.adapter.launch import ProviderError, ProviderProcess

_CHANNEL = (("grpc.max_receive_message_length", -1), ("grpc.client_idle_timeout_ms", 2**31 - 1))
_ERROR = 1  # This is Diagnostic.Severity.ERROR.


class Terraform:
    """The connection to one provider process. Closing it ends the process."""

    def __init__(self, process: ProviderProcess) -> None:
        self._process, self.program = process, process.program
        socket = process.wait_for_socket()
        self._channel = grpc.insecure_channel(f"unix:{socket}", options=_CHANNEL)
        # The provider describes its own protocol, so no .proto file is needed.
        self._pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self._channel))
        self._methods = self._pool.FindServiceByName("tfplugin5.Provider").methods_by_name
        socket.unlink()  # The connection stays, and a kill would leave the file behind.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._process.kill()

    def message(self, name: str) -> Any:
        """Return the class of one of the protocol's messages."""
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"tfplugin5.{name}"))

    def attempt(self, method: str, **fields: Any) -> Any:
        """Call the provider and return its response, with any errors still in its diagnostics."""
        described = self._methods[method]
        request = message_factory.GetMessageClass(described.input_type)(**fields)
        stub: Any = self._channel.unary_unary(f"/tfplugin5.Provider/{method}")
        try:
            return message_factory.GetMessageClass(described.output_type).FromString(stub(request.SerializeToString()))
        except grpc.RpcError as error:
            cause = self._process.last_error() or error
            raise ProviderError(f"{self.program.name} failed in {method}: {cause}") from error

    def call(self, method: str, **fields: Any) -> Any:
        """Call the provider and return its response. Raise `ProviderError` if that reports an error."""
        response = self.attempt(method, **fields)
        if messages := errors(response):
            raise ProviderError("; ".join(messages))
        return response


def errors(response: Any) -> list[str]:
    """Return the errors among a response's diagnostics, each with the attribute that it is about."""
    messages = []
    for diagnostic in response.diagnostics:
        if diagnostic.severity == _ERROR:
            path = ".".join(step.attribute_name for step in diagnostic.attribute.steps if step.attribute_name)
            messages.append(": ".join(filter(None, (path, diagnostic.summary, diagnostic.detail))))
    return messages
