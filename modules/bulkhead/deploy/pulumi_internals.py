"""Every use that Bulkhead makes of Pulumi's internals: private names, patched functions and generated stubs.

Any release of the SDK may move these, so no other module touches them. `tests/deploy/test_pulumi_internals.py` fails
when one has moved, and when another module starts to use one.
"""

import asyncio
import importlib
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import pulumi
from pulumi import _types, _utils, automation
from pulumi.runtime import resource, rpc, settings, stack
from pulumi.runtime.mocks import MockMonitor as MockMonitor
from pulumi.runtime.proto import plugin_pb2 as plugin_pb2
from pulumi.runtime.proto import provider_pb2 as provider_pb2
from pulumi.runtime.proto import provider_pb2_grpc as provider_pb2_grpc
from pulumi.runtime.proto import resource_pb2 as resource_pb2
from pulumi.runtime.proto import source_pb2
from pulumi.runtime.proto import status_pb2 as status_pb2

# The Automation API


class LeanStack(automation.Stack):
    """A stack that runs the engine once for each operation.

    The stock class also runs it to select the stack, and three more times after each update for a summary.
    """

    def __init__(self, name: str, workspace: automation.Workspace, after_command: Callable[[], object]) -> None:
        """Take a stack that exists. The stock class stops reading events once `after_command` has returned."""
        self.name, self.workspace, self._after_command = name, workspace, after_command

    def _run_pulumi_cmd_sync(self, *args: Any, **kwargs: Any) -> automation.CommandResult:
        try:
            return super()._run_pulumi_cmd_sync(*args, **kwargs)
        finally:
            self._after_command()

    def outputs(self) -> automation.OutputMap:
        return {}

    def info(self, show_secrets: bool = True) -> Any:
        return ()


# The types of a generated SDK


def property_types(cls: type) -> dict[str, Any]:
    """Return the type of each property of a resource, an input type or an output type, by its Pulumi name."""
    if issubclass(cls, pulumi.Resource):
        return _types.resource_types(cls)
    if _types.is_input_type(cls):
        return _types.input_type_types(cls)
    return _types.output_type_types(cls) if _types.is_output_type(cls) else {}


def unwrap_type(hint: Any) -> Any:
    """Return the `T` of `Input[T]`, `Output[T]` or `Optional[T]`."""
    return _types.unwrap_type(hint)


def sdk_members(module: str) -> dict[str, Any]:
    """Return all that a package of a generated SDK defines. It is empty until one of its attributes is asked for."""
    package = importlib.import_module(module)
    hasattr(package, "__all__")
    return dict(vars(package))


# Runs under mocks


def is_secret(value: Any) -> bool:
    """Return whether a serialised property is the wrapper of a secret."""
    return rpc.is_rpc_secret(value)


async def run_under_mocks(
    program: Callable[[], object], mocks: pulumi.runtime.Mocks, stack_name: str, monitor: MockMonitor | None = None
) -> Any:
    """Run a program as an update of one stack, and return its outputs. One process can run many, one at a time."""
    settings.reset_options()
    settings.set_root_resource(None)  # type: ignore[arg-type]
    pulumi.runtime.set_mocks(mocks, "bulkhead", stack_name, False, organization="organization", monitor=monitor)
    program()
    while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.gather(*tasks)
    await stack.wait_for_rpcs()  # This raises what any of the tasks raised.
    return await pulumi.Output.from_input(settings.get_root_resource().outputs).future()  # type: ignore[union-attr]


# Patches that speed a program up


def omit_source_positions() -> None:
    """Stop telling the engine which line of source registered each resource."""
    resource._get_stack_trace = source_pb2.StackTrace


def drop_debug_messages() -> None:
    """Stop sending debug messages, each of which is a blocking call to the engine."""
    pulumi.log.debug = lambda *_, **__: None


@cache
def wait_for_outputs_together() -> None:
    """Make the wait at the end of a program linear in the number of its outputs.

    The SDK subscribes to every unresolved output again whenever one resolves, which is half of a stack's CPU time.
    """
    original = stack.wait_for_rpcs

    async def wait_for_rpcs(await_all_outstanding_tasks: bool = True) -> None:
        while await_all_outstanding_tasks and (outputs := _outputs_to_wait_for()):
            # The timeout is for an output that is created during the wait and then fails.
            await asyncio.wait(outputs, timeout=0.5, return_when=asyncio.FIRST_EXCEPTION)
        await original(await_all_outstanding_tasks)

    stack.wait_for_rpcs = wait_for_rpcs


def _outputs_to_wait_for() -> list["asyncio.Future[Any]"]:
    """Return the unresolved outputs, or none once something has failed, which the SDK's own wait then reports."""
    with settings.SETTINGS.lock:
        outputs: list[asyncio.Future[Any]] = list(settings.SETTINGS.outputs)
    has_failed = any(output.done() and (output.cancelled() or output.exception()) for output in outputs)
    if has_failed or settings._get_rpc_manager().unhandled_exception:
        return []
    return [output for output in outputs if not output.done()]


def import_resources_on_demand(sdk: str) -> None:
    """Make each service of a generated SDK import only the resources that are used, and not its hundreds of others."""
    importlib.import_module(sdk)
    for name, module in list(sys.modules.items()):
        if type(module) is _utils._LazyModule and name.rpartition(".")[0] == sdk:
            module.__class__ = _ServicePackage  # type: ignore[assignment]


class _ServicePackage(ModuleType):
    """A package such as `pulumi_aws.ec2`, whose `__init__` is run only for a name that its files do not suggest."""

    def __getattr__(self, name: str) -> Any:
        if name == "outputs" and _has_file(self, name):  # That file imports itself before it is bound here.
            return importlib.import_module(f"{self.__name__}.outputs")
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
        for stem in (words.removesuffix("_output"), "_inputs") if not name.startswith("__") else ():
            if _has_file(self, stem):
                importlib.import_module(f"{self.__name__}.{stem}")
                if name in vars(self):
                    return vars(self)[name]
        self.__class__ = ModuleType  # type: ignore[assignment]
        SourceFileLoader(self.__name__, str(self.__file__)).exec_module(self)
        return getattr(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Publish the names of a file that has just been imported, as `from .file import *` in `__init__` would."""
        super().__setattr__(name, value)
        if isinstance(value, ModuleType) and name != "outputs":
            vars(self).update({public: getattr(value, public) for public in getattr(value, "__all__", ())})


def _has_file(package: ModuleType, stem: str) -> bool:
    return Path(package.__path__[0], f"{stem}.py").is_file()
