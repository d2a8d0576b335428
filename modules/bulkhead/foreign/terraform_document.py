"""The instances of resources in one plan or state, each beside its block of the configuration."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

Json = dict[str, Any]

_MODULE_STEP = re.compile(r'module\.([^.\[]+)(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?')
_MODES = ("managed", "data", "ephemeral")
_ACTIONS = frozenset({"no-op", "create", "read", "update", "delete", "forget", "open"})
_REPEATS = ("count_expression", "for_each_expression")


@dataclass(eq=False, slots=True)
class ResourceInstance:
    """One instance of a resource or of a data source, with Terraform's names."""

    address: str
    module: str
    """This is the address of its module's instance, which is empty for the root."""
    type: str
    name: str
    is_managed: bool
    actions: list[str]
    before: Json | None
    after: Json | None
    unknown: Json
    """This has the shape of `after`, with True wherever a value is not known. The next two mark what is sensitive."""
    sensitive_before: Any
    sensitive_after: Any
    block: Json | None = None
    """This is its block of the configuration. A state has none, and nor has a resource that was taken out."""
    replace_paths: list[list[Any]] = field(default_factory=list)
    provider: str = ""
    """This is the key of its provider in the configuration, or is empty if that is not known."""
    identity: Json = field(default_factory=dict)
    """From version 1.12 on, Terraform records this for a resource that exists. It names the resource's account."""

    @property
    def expressions(self) -> Json | None:
        return None if self.block is None else self.block.get("expressions", {})

    @property
    def is_of_aws(self) -> bool:
        return self.type.startswith("aws_")


def has_mark(mask: Any) -> bool:
    """Return whether a mask marks anything, as unknown or as sensitive."""
    return mask is True or (bool(mask) and any(map(has_mark, mask.values() if isinstance(mask, dict) else mask)))


def is_repeated(block: Json) -> bool:
    """Return whether a resource or the call of a module has `count` or `for_each`."""
    return any(key in block for key in _REPEATS)


@lru_cache(maxsize=4096)
def module_path(address: str) -> tuple[str, ...]:
    """Return the names of the calls that lead to a module, without the keys of their instances."""
    return tuple(step[1] for step in _MODULE_STEP.finditer(address))


def parent_of(address: str) -> str:
    """Return the address of the module's instance that calls this one."""
    return address[: [*_MODULE_STEP.finditer(address)][-1].start()].removesuffix(".")


def within(module: str, address: str) -> str:
    """Return the whole address of something in a module's instance."""
    return f"{module}.{address}" if module else address


class TerraformDocument:
    """A plan or a state. A state is like a plan that changes nothing and has no configuration."""

    def __init__(self, content: Json) -> None:
        self.is_state = "values" in content
        configuration = content.get("configuration", {})
        self.providers: dict[str, Json] = configuration.get("provider_config", {})
        self.aws_providers = [key for key in self.providers if key.rpartition(":")[2].partition(".")[0] == "aws"]
        self.variables = {name: given.get("value") for name, given in (content.get("variables") or {}).items()}
        self.calls = dict(_calls({"module": configuration.get("root_module", {})}, ()))
        """These are the calls of modules by their paths. The root has one too, with the empty path."""
        self._blocks = {
            (path, block["mode"], block["type"], block["name"]): block
            for path, call in self.calls.items()
            for block in call.get("module", {}).get("resources", ())
        }
        changes = content.get("resource_changes") or ()
        self.instances = {instance.address: instance for instance in map(self._planned, changes)}
        if len(self.instances) < len(changes):
            raise ValueError("two changes have the same address")
        self.left_out: list[str] = []
        """A plan of the whole configuration would have these addresses."""
        moved = {change.get("previous_address") for change in changes}
        values = content["values"] if self.is_state else content.get("prior_state", {}).get("values", {})
        for module, entry in _recorded(values["root_module"] if self.is_state else values.get("root_module", {})):
            if (address := _address(entry)) not in self.instances and address not in moved:
                self.instances[address] = self._unchanged(module, entry)
                self.left_out += [address] * (entry["mode"] == "managed" and not self.is_state)
        self.by_block: dict[str, list[ResourceInstance]] = defaultdict(list)
        """These are the instances that will exist, by their address without its key."""
        for instance in self.instances.values():
            if instance.after is not None:
                prefix = "" if instance.is_managed else "data."
                self.by_block[within(instance.module, f"{prefix}{instance.type}.{instance.name}")].append(instance)
        self.left_out += self._never_planned()
        promised = _recorded(content.get("planned_values", {}).get("root_module", {}))
        addresses = (entry["address"] for _, entry in promised if entry["mode"] == "managed")
        self.left_out += (address for address in addresses if address not in self.instances)

    def block(self, module: str, mode: str, kind: str, name: str) -> Json | None:
        """Return a resource's block of the configuration, given the address of its module's instance."""
        return self._blocks.get((module_path(module), mode, kind, name))

    def _planned(self, entry: Json) -> ResourceInstance:
        change, module = entry["change"], entry.get("module_address", "")
        if entry["mode"] not in _MODES or not _ACTIONS.issuperset(change["actions"]):
            raise ValueError("a change of a kind that is not known could do anything")
        if change.get("after") is None and {"create", "update"}.intersection(change["actions"]):
            raise ValueError("a resource without its values would pass for one that is deleted")
        block = self.block(module, entry["mode"], entry["type"], entry["name"])
        is_forgotten = change["actions"] == ["forget"]  # It leaves the state, but stays in the cloud.
        return ResourceInstance(
            _address(entry),
            module,
            entry["type"],
            entry["name"],
            entry["mode"] == "managed",
            change["actions"],
            change.get("before"),
            change.get("before" if is_forgotten else "after"),
            change.get("after_unknown") or {},
            change.get("before_sensitive"),
            change.get("before_sensitive" if is_forgotten else "after_sensitive"),
            block,
            change.get("replace_paths") or [],
            self._provider_of(block),
            change.get("before_identity") or entry.get("identity") or {},
        )

    def _provider_of(self, block: Json | None) -> str:
        """Return the key of a block's provider. Before version 1.2, Terraform did not follow it into a module."""
        key = str((block or {}).get("provider_config_key", ""))
        is_open = not key or (":" in key and key not in self.providers)
        return "aws" if is_open and self.aws_providers == ["aws"] else key

    def _unchanged(self, module: str, entry: Json) -> ResourceInstance:
        values, sensitive = entry.get("values") or {}, entry.get("sensitive_values")
        change = {"before": values, "after": values, "before_sensitive": sensitive, "after_sensitive": sensitive}
        return self._planned(entry | {"module_address": module, "change": change | {"actions": ["no-op"]}})

    def _never_planned(self) -> Iterator[str]:
        """Yield each resource that must have an instance, whatever the variables are, and has none."""
        planned = {id(instance.block) for instance in self.instances.values()}
        for (path, mode, kind, name), block in self._blocks.items():
            if mode == "managed" and id(block) not in planned:
                levels = (block, *(self.calls[path[: depth + 1]] for depth in range(len(path))))
                if all(level[key].get("constant_value") for level in levels for key in _REPEATS if key in level):
                    yield "".join(f"module.{call}." for call in path) + f"{kind}.{name}"


def _calls(call: Json, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Json]]:
    yield path, call
    for name, inner in call.get("module", {}).get("module_calls", {}).items():
        yield from _calls(inner, (*path, name))


def _address(entry: Json) -> str:
    """Return an instance's address. A failed replacement leaves a second, deposed object at the same one."""
    deposed = entry.get("deposed") or entry.get("deposed_key")
    address: str = entry["address"] + (f" (deposed {deposed})" if deposed else "")
    return address


def _recorded(module: Json) -> Iterator[tuple[str, Json]]:
    """Yield each resource of a state with the address of its module."""
    for entry in module.get("resources", ()):
        yield module.get("address", ""), entry
    for child in module.get("child_modules", ()):
        yield from _recorded(child)
