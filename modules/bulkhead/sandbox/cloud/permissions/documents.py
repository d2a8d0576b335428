"""Policies as moto stores them. Each is parsed once, by its text, so there is no cache to go stale."""

from dataclasses import replace
from functools import lru_cache

from bulkhead.isolation.iam.directory import UNLIMITED
from bulkhead.isolation.iam.evaluation import Statements
from bulkhead.isolation.iam.policies import statements

Document = str | bytes | None


def of_identity(text: Document, name: str) -> Statements:
    """Parse a policy that names no principals. `name` is what a refusal calls it."""
    return _parsed(text, name, False) if text else ()


def of_resource(text: Document, name: str = "a resource-based policy") -> Statements:
    """Parse a policy that names principals."""
    return _parsed(text, name, True) if text else ()


@lru_cache(maxsize=4096)
def _parsed(text: str | bytes, name: str, names_principals: bool) -> Statements:
    """Parse a policy. One that cannot be read denies everything."""
    try:
        return statements(text if isinstance(text, str) else text.decode(), name, names_principals=names_principals)
    except (ValueError, RecursionError) as error:
        return [replace(UNLIMITED[0], policy=f"{name} that cannot be read: {error}", allows=False)]
