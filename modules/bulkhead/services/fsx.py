"""Amazon FSx."""

from bulkhead.services.base.types import Service, Unmodelled

SERVICE = Service(
    "FSx",
    {
        "fsx.LustreFileSystem": Unmodelled("be mounted by whoever reaches its subnets", holds_data=True),
    },
)
