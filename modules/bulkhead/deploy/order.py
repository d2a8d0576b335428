"""Which stacks a lab has, in what order, and how many may run at once."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from bulkhead.errors import InputError
from bulkhead.spec import names
from bulkhead.spec.model import Lab
from bulkhead.spec.values import suggestion

GIB = 2**30
DEFAULT_MEMORY = 7 * GIB  # This leaves room to spare on a machine of 8 GB.

# benchmarks/up.py measured these: Bulkhead with the sandbox, and a tenant's engine, program and three providers.
_BASE_MEMORY = 0.7 * GIB
_STACK_MEMORY = 0.78 * GIB
LEAST_MEMORY = 2 * GIB


def stacks(lab: Lab) -> list[str]:
    """Return the names of a lab's stacks, in the order in which they are deployed."""
    return [
        names.organization_stack(lab.name),
        names.platform_stack(lab.name, lab.region),
        *(names.tenant_stack(lab.name, lab.region, tenant.name) for tenant in lab.tenants),
    ]


def layers(stack_names: Iterable[str]) -> list[list[str]]:
    """Group stacks into layers: the organisation, the platform, the tenants. Each reads the earlier ones' outputs."""
    found: dict[str, list[str]] = {"organization": [], names.PLATFORM: [], "tenants": []}
    for stack in stack_names:
        found.get(names.stack_owner(stack), found["tenants"]).append(stack)
    return [layer for layer in found.values() if layer]


def chosen(stack_names: Iterable[str], owners: Collection[str] | None) -> list[str]:
    """Return the stacks of these owners in order, or all of them if `owners` is None."""
    known = {names.stack_owner(stack): stack for layer in layers(stack_names) for stack in layer}
    for owner in owners or ():
        if owner not in known:
            raise InputError(f"the lab has no stack {owner!r}; {suggestion(owner, known, 'use ' + ', '.join(known))}")
    return [stack for owner, stack in known.items() if not owners or owner in owners]


def stacks_at_once(memory: float) -> int:
    """Return how many stacks can be deployed together within this many bytes."""
    return max(1, int((memory - _BASE_MEMORY) / _STACK_MEMORY))


def available_memory() -> int:
    """Return the bytes that the machine has free, or a container's limit if that is less."""
    limits = [psutil.virtual_memory().available]
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # The file is missing, or says "max".
            limits.append(int(Path(path).read_text()))
    return int(min(limits))
