"""Amazon OpenSearch Service."""

from bulkhead.services.base.types import Service

SERVICE = Service(
    "OpenSearch",
    {},
    bears_on_the_network=True,
    keys=("DomainStatusList",),
)
