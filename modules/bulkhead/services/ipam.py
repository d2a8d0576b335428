"""VPC IP Address Manager, which keeps the books on addresses. A range that it allocates is unknown in a plan."""

from bulkhead.services.base.administrators import appoints_administrator
from bulkhead.services.base.types import Harmless, Service, Unmodelled

_KEEPS_BOOKS = "It only keeps the books on addresses, and carries no packet."

SERVICE = Service(
    "IPAM",
    {
        "ec2.VpcIpam": Harmless(
            _KEEPS_BOOKS,
            id="ipam-{digest}",
            arn="ec2::{account}:ipam/{id}",
            outputs=lambda made: {
                "privateDefaultScopeId": f"ipam-scope-0{made['digest']}",
                "publicDefaultScopeId": f"ipam-scope-1{made['digest']}",
            },
            despite=("meteredAccount",),
        ),
        "ec2.VpcIpamScope": Harmless(_KEEPS_BOOKS, id="ipam-scope-{digest}"),
        "ec2.VpcIpamPool": Harmless(
            _KEEPS_BOOKS,
            id="ipam-pool-{digest}",
            arn="ec2::{account}:ipam-pool/{id}",
            despite=("publicIpSource", "publiclyAdvertisable"),
        ),
        "ec2.VpcIpamPoolCidr": Harmless(_KEEPS_BOOKS, despite=("cidr", "cidrAuthorizationContext")),
        "ec2.VpcIpamPoolCidrAllocation": Harmless(_KEEPS_BOOKS, despite=("cidr", "disallowedCidrs")),
        "ec2.VpcIpamPreviewNextCidr": Harmless(_KEEPS_BOOKS, despite=("disallowedCidrs",)),
        "ec2.VpcIpamResourceDiscovery": Harmless(
            _KEEPS_BOOKS, arn="ec2::{account}:ipam-resource-discovery/{id}", despite=("organizationalUnitExclusions",)
        ),
        "ec2.VpcIpamResourceDiscoveryAssociation": Unmodelled("show one organisation's addresses to another's IPAM"),
        "ec2.VpcIpamOrganizationAdminAccount": appoints_administrator("ipam.amazonaws.com", "delegatedAdminAccountId"),
    },
)
