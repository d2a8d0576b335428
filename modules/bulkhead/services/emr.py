"""Amazon EMR: clusters, whose nodes are hosts in a subnet, and its serverless and container forms.

It needs no listing, because EC2 lists a live cluster's nodes as instances.
"""

from bulkhead.services.base.facts import Workload
from bulkhead.services.base.inputs import values_at
from bulkhead.services.base.planned import CannotReadError, Plan, PlannedResource
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled

_GROUP_INPUTS = (
    "additionalMasterSecurityGroups",
    "additionalSlaveSecurityGroups",
    "emrManagedMasterSecurityGroup",
    "emrManagedSlaveSecurityGroup",
)
_SIZE = "It only sets how many nodes a cluster has, in the cluster's own subnets and groups."


def _cluster(plan: Plan, resource: PlannedResource) -> None:
    """Read a cluster as one host with the groups of all its nodes, which admits whatever any node does."""
    network = resource["ec2Attributes"] or {}
    subnet_ids = list(dict.fromkeys([*values_at(network, "subnetId"), *values_at(network, "subnetIds")]))
    if not subnet_ids:
        raise CannotReadError("it names no subnet, so its nodes get public addresses in the default VPC")
    # The provider takes several groups as one text, with commas between them.
    groups = {group.strip() for key in _GROUP_INPUTS for text in values_at(network, key) for group in text.split(",")}
    name = f"EMR cluster {resource['name']}"
    plan.state(
        resource, Workload(resource["arn"], name, subnet_ids, sorted(groups), public=None, interface_kind="instance")
    )


SERVICE = Service(
    "EMR",
    {
        "emr.Cluster": Modelled(
            _cluster,
            holds_data=True,
            id="j-{digest}",
            arn="elasticmapreduce:{region}:{account}:cluster/{id}",
            unless=("kerberosAttributes.crossRealmTrustPrincipalPassword",),
            writes_to=("logUri",),
            despite=(
                "autoTerminationPolicy",
                "coreInstanceGroup.autoscalingPolicy",
                "ec2Attributes.serviceAccessSecurityGroup",
            ),
        ),
        "emr.BlockPublicAccessConfiguration": Harmless(
            "It only refuses clusters with open ports, and each cluster is judged anyway.",
            despite=("blockPublicSecurityGroupRules", "permittedPublicSecurityGroupRuleRanges"),
        ),
        "emr.InstanceFleet": Harmless(_SIZE),
        "emr.InstanceGroup": Harmless(_SIZE, despite=("autoscalingPolicy",)),
        "emr.ManagedScalingPolicy": Harmless(_SIZE),
        "emr.SecurityConfiguration": Harmless("It only says how a cluster encrypts data and authenticates its users."),
        "emr.Studio": Harmless(
            "Its users need IAM or a session mapping, and its VPC settings are only for calls to clusters.",
            holds_data=True,
            writes_to=("defaultS3Location",),
            despite=("engineSecurityGroupId", "subnetIds", "vpcId", "workspaceSecurityGroupId"),
        ),
        "emr.StudioSessionMapping": Unmodelled("let a user of Identity Center run notebooks with a studio's role"),
        "emrcontainers.JobTemplate": Harmless(
            "It describes a job, which writes its logs to a bucket.",
            writes_to=(
                "jobTemplateData.configurationOverrides.monitoringConfiguration.s3MonitoringConfiguration.logUri",
            ),
        ),
        "emrcontainers.VirtualCluster": Harmless("It only names a namespace of an EKS cluster."),
        "emrserverless.Application": Harmless(
            "IAM governs calls to it, and its workers only call out, from private addresses.",
            unless=("monitoringConfiguration.prometheusMonitoringConfiguration.remoteWriteUrl",),
            writes_to=("monitoringConfiguration.s3MonitoringConfiguration.logUri",),
            despite=("networkConfiguration",),
        ),
    },
)
