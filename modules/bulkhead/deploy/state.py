"""A stack's state, as the engine exports it."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Resource = dict[str, Any]

STACKS_FOLDER = ".pulumi/stacks/bulkhead"
"""The place in a backend, a folder or a bucket, where the engine keeps each stack's state."""


def short_type(token: str) -> str:
    """For example, ec2.Vpc for aws:ec2/vpc:Vpc. A type of any other package stays as it is."""
    package, _, rest = token.partition(":")
    return f"{rest.partition('/')[0]}.{rest.rpartition(':')[2]}" if package == "aws" else token


def name_in(urn: str) -> str:
    return urn.split("::", 3)[3]


@dataclass(frozen=True)
class State:
    stack: str
    content: dict[str, Any]

    @property
    def resources(self) -> list[Resource]:
        found: list[Resource] = self.content.setdefault("resources", [])
        return found

    @property
    def pending(self) -> list[dict[str, Any]]:
        """The operations that were under way when an engine died."""
        return self.content.get("pending_operations") or []

    @property
    def outputs(self) -> dict[str, Any]:
        return next((it.get("outputs", {}) for it in self.resources if it["type"] == "pulumi:pulumi:Stack"), {})

    @property
    def digest(self) -> str:
        """It leaves out what an update that changes nothing still changes: times, and the order of resources."""
        fields = ("urn", "id", "inputs", "outputs")
        rows = sorted(json.dumps([each.get(key) for key in fields], sort_keys=True) for each in self.managed())
        return hashlib.sha256(json.dumps([rows, len(self.pending)]).encode()).hexdigest()

    def managed(self, *kinds: str) -> Iterator[Resource]:
        """What the stack has made on AWS, of these types or of all."""
        for each in self.resources:
            if (
                each["type"].startswith("aws:")
                and not each.get("external")
                and (not kinds or short_type(each["type"]) in kinds)
            ):
                yield each

    def role_for(self, resource: Resource) -> str | None:
        """The one that its provider assumes. With none, it is in the management account."""
        provider = next(each for each in self.resources if resource["provider"].startswith(f"{each['urn']}::"))
        roles = provider.get("inputs", {}).get("assumeRoles", "[]")
        roles = json.loads(json.loads(roles["plaintext"]) if isinstance(roles, dict) else roles)  # a secret is wrapped
        return str(roles[-1]["roleArn"]) if roles else None
