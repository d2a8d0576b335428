"""Label a function as a change, and give it accounts that no other change uses.

A change's parameters name the accounts that it needs. `vision` and `vision_prod` are one tenant's, `speech` is another
tenant's, and `management` is the organisation's management account. Its docstring says what AWS would do.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass

import pulumi

from .accounts import Account

ACCOUNT_NAMES = ("vision", "vision_prod", "speech", "management")


@dataclass(frozen=True)
class EverydayChange:
    """A few resources, with the rules that report them. No rule may report a harmless change."""

    number: int
    program: Callable[..., None]
    rules: frozenset[str]

    @property
    def name(self) -> str:
        return self.program.__name__

    @property
    def is_harmful(self) -> bool:
        return bool(self.rules)

    @property
    def verdict(self) -> str:
        return "violated" if self.rules - {"undecided", "unmodelled"} else "unknown" if self.rules else "holds"

    @property
    def account_ids(self) -> dict[str, str]:
        wanted = inspect.signature(self.program).parameters
        return {name: f"7000000{self.number:03}0{index}" for index, name in enumerate(ACCOUNT_NAMES) if name in wanted}

    def declare(self) -> None:
        accounts = {}
        for name, account_id in self.account_ids.items():
            parent = pulumi.ComponentResource(f"everyday:{self.name}:{name}", self.name)
            cidr = f"10.{self.number}.{64 * ACCOUNT_NAMES.index(name)}.0/18"
            accounts[name] = Account(account_id, cidr, parent)
        self.program(**accounts)


CHANGES: list[EverydayChange] = []


def harmful(rule: str, *more_rules: str) -> Callable[[Callable[..., None]], None]:
    """Label a change that opens something, or sends data, to another tenant, the organisation or an outsider."""
    return lambda program: CHANGES.append(EverydayChange(len(CHANGES), program, frozenset((rule, *more_rules))))


def harmless(program: Callable[..., None]) -> None:
    """Label a change that keeps everything within its tenant."""
    CHANGES.append(EverydayChange(len(CHANGES), program, frozenset()))
