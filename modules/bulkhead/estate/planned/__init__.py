"""Read the estate from a plan, by working out what AWS would answer once the planned resources exist.

Pulumi's resources are cut differently from AWS's responses. A route is a resource of its own in a plan, but an entry of
its table in a response; and AWS gives every VPC a main route table that no plan mentions. The modules `network`,
`services` and `access` each translate some types. A type that none of them takes, and that might grant access, becomes
a gap.
"""

from collections.abc import Sequence

from bulkhead.estate.model import Gap
from bulkhead.estate.planned import access, network, services
from bulkhead.estate.planned.resources import PlannedResource, ResponseBuilder
from bulkhead.estate.responses import KEYS, Response, Responses

# A resource of one of these services may let somebody in, unless it is of a harmless type.
_SENSITIVE_SERVICES = (
    "alb",
    "cloudtrail",
    "directconnect",
    "dynamodb",
    "ec2",
    "ec2clientvpn",
    "ec2transitgateway",
    "ecr",
    "eks",
    "elb",
    "iam",
    "kms",
    "lb",
    "networkmanager",
    "organizations",
    "ram",
    "rds",
    "route53",
    "s3",
    "s3control",
    "secretsmanager",
    "sns",
    "sqs",
    "vpc",
    "vpclattice",
)
_HARMLESS_TYPES = (
    "ec2.FlowLog",
    "ec2.KeyPair",
    "ec2.PlacementGroup",
    "ec2.Tag",
    "ecr.LifecyclePolicy",
    "eks.AccessPolicyAssociation",
    "eks.Addon",
    "eks.PodIdentityAssociation",
    "iam.OpenIdConnectProvider",
    "kms.Alias",
    "rds.ParameterGroup",
    "s3.AccountPublicAccessBlock",
    "s3.BucketLifecycleConfiguration",
    "s3.BucketObject",
    "s3.BucketOwnershipControls",
    "s3.BucketVersioning",
    "secretsmanager.SecretVersion",
)


def responses(resources: Sequence[PlannedResource]) -> Responses:
    """Return the responses that AWS would give if these resources existed."""
    builder = ResponseBuilder(resources)
    for part in (network, services, access):
        part.describe(builder)
    for kind, unread in builder.unread.items():
        if kind.partition(".")[0] in _SENSITIVE_SERVICES and kind not in _HARMLESS_TYPES:
            reason = "Bulkhead reads this type only once it is deployed"
            builder.gaps += [Gap(resource.account, f"{kind} {resource.name}", reason) for resource in unread]
    places = dict.fromkeys((resource.account, resource.region) for resource in resources)
    found = (Response(key, builder.items[*place, key], *place, "the plan") for place in places for key in sorted(KEYS))
    return Responses(found, builder.gaps)
