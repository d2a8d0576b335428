"""EC2 Image Builder: the accounts that each new image is given to."""

from collections.abc import Iterator

from bulkhead.services.base.facts import Doubt, Entrance, Transfer
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.types import OWN_ACCOUNT, Harmless, Modelled, Service

_TO_ORGANIZATIONS = (
    "distributions.amiDistributionConfiguration.launchPermission.organizationArns",
    "distributions.amiDistributionConfiguration.launchPermission.organizationalUnitArns",
)
_RECIPE = "It only describes how an image is built."
_BUILD = "It builds images, which only a distribution configuration gives to others."


def _recipients(name: str, arn: str, distributions: object) -> Iterator[Transfer | Entrance]:
    """Yield who gets the images. The provider and AWS give the distributions the same field names."""
    what = f"images of the distribution configuration {name}"
    images = list(values_at(distributions, "amiDistributionConfiguration"))
    accounts = [*values_at(images, "targetAccountIds"), *values_at(images, "launchPermission.userIds")]
    for account in dict.fromkeys(accounts):
        yield Transfer(what, "distribution", f"arn:aws:iam::{account}:root")
    if any(values_at(images, "launchPermission.userGroups")):
        yield Entrance(what, arn, "its launch permission is for all accounts")


def _distribution(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_recipients(resource["name"], resource["arn"], resource["distributions"]))


def _list_distributions(caller: Calls) -> Listed:
    summaries = caller.listed("imagebuilder list_distribution_configurations", "distributionConfigurationSummaryList")
    for summary in summaries:
        found = caller.one("imagebuilder get_distribution_configuration", distributionConfigurationArn=summary["arn"])
        yield from _recipients(summary["name"], summary["arn"], found["distributionConfiguration"].get("distributions"))
        if any(any(values_at(found["distributionConfiguration"], path)) for path in _TO_ORGANIZATIONS):
            yield Doubt(f"distribution configuration {summary['name']}", "it gives images to an organisation or a unit")


SERVICE = Service(
    "Image Builder",
    {
        "imagebuilder.DistributionConfiguration": Modelled(
            _distribution,
            id="{arn}",
            arn="imagebuilder:{region}:{account}:distribution-configuration/{name}",
            unless=_TO_ORGANIZATIONS,
            only_if={
                "distributions.fastLaunchConfigurations.accountId": OWN_ACCOUNT,
                "distributions.launchTemplateConfigurations.accountId": OWN_ACCOUNT,
                "distributions.ssmParameterConfigurations.amiAccountId": OWN_ACCOUNT,
            },
            writes_to=("distributions.s3ExportConfiguration.s3Bucket",),
        ),
        "imagebuilder.Component": Harmless(_RECIPE, id="{arn}"),
        "imagebuilder.ContainerRecipe": Harmless(_RECIPE, id="{arn}", only_reads=("parentImage",)),
        "imagebuilder.ImageRecipe": Harmless(_RECIPE, id="{arn}", only_reads=("parentImage",)),
        "imagebuilder.Workflow": Harmless(_RECIPE, id="{arn}"),
        "imagebuilder.Image": Harmless(_BUILD, holds_data=True, id="{arn}"),
        "imagebuilder.ImagePipeline": Harmless(_BUILD, id="{arn}"),
        "imagebuilder.InfrastructureConfiguration": Harmless(
            "Its instances run in the subnet and groups only during a build, and log to a bucket.",
            id="{arn}",
            writes_to=("logging.s3Logs.s3BucketName",),
            despite=("securityGroupIds", "subnetId"),
        ),
        "imagebuilder.LifecyclePolicy": Harmless("Its policy only retires old images.", despite=("policyDetails",)),
    },
    clients=("imagebuilder",),
    regional=(_list_distributions,),
    permissions=("imagebuilder:GetDistributionConfiguration", "imagebuilder:ListDistributionConfigurations"),
)
