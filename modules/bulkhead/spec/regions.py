"""The regions and zones that a lab can use.

Zones go by ID, because a name such as us-east-1a can mean another place in each account. Opt-in regions
are left out, as a new account has them switched off, and so are the zones where EKS places no cluster
(use1-az3, usw1-az2, cac1-az3).
"""


def _zones(prefix: str, numbers: str) -> tuple[str, ...]:
    return tuple(f"{prefix}-az{number}" for number in numbers)


ZONES = {
    "ap-northeast-1": _zones("apne1", "124"),
    "ap-northeast-2": _zones("apne2", "1324"),
    "ap-northeast-3": _zones("apne3", "123"),
    "ap-south-1": _zones("aps1", "123"),
    "ap-southeast-1": _zones("apse1", "123"),
    "ap-southeast-2": _zones("apse2", "123"),
    "ca-central-1": _zones("cac1", "124"),
    "eu-central-1": _zones("euc1", "123"),
    "eu-north-1": _zones("eun1", "123"),
    "eu-west-1": _zones("euw1", "123"),
    "eu-west-2": _zones("euw2", "123"),
    "eu-west-3": _zones("euw3", "123"),
    "sa-east-1": _zones("sae1", "123"),
    "us-east-1": _zones("use1", "12456"),
    "us-east-2": _zones("use2", "123"),
    "us-west-1": _zones("usw1", "13"),
    "us-west-2": _zones("usw2", "1234"),
}

# In these zones, EC2 does not offer the GPU pool's default type, g6.xlarge. A test compares the list with moto's copy
# of DescribeInstanceTypeOfferings.
WITHOUT_DEFAULT_GPU_TYPE = frozenset(
    (
        *ZONES["ap-northeast-3"],
        *ZONES["ap-southeast-1"],
        *ZONES["eu-west-1"],
        *ZONES["us-west-1"],
        "apne1-az2",
        "apne2-az2",
        "aps1-az2",
        "eun1-az3",
        "euw3-az1",
        "sae1-az3",
    )
)


def zone_number(zone: str) -> int:
    """Return the number at the end of a zone's ID, such as 4 for use1-az4."""
    return int(zone.rpartition("-az")[2])
