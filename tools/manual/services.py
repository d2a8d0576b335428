"""Describe the table of resource types: how many there are of each class, and which are modelled."""

from collections import Counter

from bulkhead.services import table
from bulkhead.services.base.types import Harmless, Modelled, Unmodelled
from manual import markdown


def counts() -> str:
    """Return a sentence with the numbers of the AWS provider's types."""
    found = Counter(type(kind) for name, kind in table.TYPES.items() if ":" not in name)
    return (
        f"The table has all {found.total():,} types of the AWS provider: {found[Modelled]} modelled, "
        f"{found[Harmless]:,} harmless and {found[Unmodelled]} unmodelled."
    )


def reference() -> str:
    """Return a table of the modelled types of each service."""
    rows = [
        (
            service.name,
            "yes" if service.keys or service.regional or service.worldwide else "no",
            ", ".join(f"`{name}`" for name, kind in service.types.items() if isinstance(kind, Modelled)),
        )
        for service in sorted(table.SERVICES, key=lambda service: service.name.lower())
    ]
    return markdown.table(("Service", "Read live", "Modelled types"), [row for row in rows if row[2]])
