"""Amazon SageMaker AI: notebooks, jobs and models in subnets, the buckets that they write to, and shared models.

Notebooks and endpoints have public names, but answer only calls that their own account has signed. A notebook's
`directInternetAccess`, and a domain's `appNetworkAccessType`, only choose the way out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from bulkhead.services.base.facts import ResourcePolicy, Transfer, Workload
from bulkhead.services.base.inputs import bucket_arn, values_at
from bulkhead.services.base.listing import Calls, Listed
from bulkhead.services.base.planned import Plan, PlannedResource
from bulkhead.services.base.resources import ResourceKind
from bulkhead.services.base.responses import Item
from bulkhead.services.base.types import Harmless, Modelled, Service, Unmodelled
from bulkhead.services.base.workloads import checked_groups, state_workloads

MODEL_GROUP = ResourceKind(
    "model package group",
    "sagemaker",
    ("model-package-group",),
    actions=("sagemaker:CreateModelPackage", "sagemaker:DescribeModelPackage", "sagemaker:ListModelPackages"),
)
# The group's policy also governs its versions, whose ARNs do not continue the group's.
MODEL_VERSIONS = ResourceKind(
    "versions of model", "sagemaker", parts={"/": ("model-package",)}, actions=("sagemaker:CreateModel",)
)

_MONITORING = "monitoringScheduleConfig.monitoringJobDefinition"
_ENDPOINT_OUTPUTS = (
    "asyncInferenceConfig.outputConfig.s3FailurePath",
    "asyncInferenceConfig.outputConfig.s3OutputPath",
    "dataCaptureConfig.destinationS3Uri",
    "productionVariants.coreDumpConfig.destinationS3Uri",
    "shadowProductionVariants.coreDumpConfig.destinationS3Uri",
)


def _notebook_host(arn: str, name: str, subnet_id: str, group_ids: Sequence[str]) -> Workload:
    return Workload(arn, f"notebook {name}", [subnet_id], group_ids)


def _notebook(plan: Plan, resource: PlannedResource) -> None:
    if subnet_id := resource["subnetId"]:
        host = _notebook_host(resource["arn"], resource["name"], subnet_id, resource["securityGroups"])
        state_workloads(plan, resource, host)


def _domain(plan: Plan, resource: PlannedResource) -> None:
    groups = [
        *values_at([resource["defaultUserSettings"], resource["defaultSpaceSettings"]], "securityGroups"),
        *values_at(resource["domainSettings"], "securityGroupIds"),
    ]
    apps = Workload(resource["arn"], f"SageMaker domain {resource['domainName']}", resource["subnetIds"], groups)
    state_workloads(plan, resource, apps)
    plan.remember({"Apps": apps}, resource.id)


def _user_profile(plan: Plan, resource: PlannedResource) -> None:
    """Read the security groups that a user's apps have, on top of the domain's."""
    if groups := checked_groups(plan, resource, list(values_at(resource["userSettings"], "securityGroups"))):
        apps = plan.known(resource["domainId"])["Apps"]
        state_workloads(plan, resource, replace(apps, arn=resource["arn"], group_ids=[*apps.group_ids, *groups]))


def _in_vpc(plan: Plan, resource: PlannedResource, paths: Sequence[str]) -> None:
    """Read the containers of a model or a job. Without a `vpcConfig` they run outside every VPC."""
    for key, _, rest in (path.partition(".") for path in paths):
        for config in values_at(resource[key], rest):
            name = f"{resource.type} {resource.name}"
            state_workloads(
                plan, resource, Workload(resource["arn"], name, config["subnets"], config["securityGroupIds"])
            )


def _monitoring_schedule(plan: Plan, resource: PlannedResource) -> None:
    _in_vpc(plan, resource, [f"{_MONITORING}.networkConfig.vpcConfig"])
    path = "monitoringJobDefinition.monitoringOutputConfig.monitoringOutputs.s3Output.s3Uri"
    for place in values_at(resource["monitoringScheduleConfig"], path):
        plan.state(resource, Transfer(f"monitoring schedule {resource['name']}", "output", bucket_arn(place)))


def _endpoint_outputs(name: str, configuration: Item, paths: Sequence[str]) -> Iterator[Transfer]:
    for key, _, rest in (path.partition(".") for path in paths):
        for place in values_at(configuration.get(key), rest):
            yield Transfer(f"endpoint configuration {name}", "output", bucket_arn(place))


def _endpoint_configuration(plan: Plan, resource: PlannedResource) -> None:
    plan.state(resource, *_endpoint_outputs(resource["name"], resource.values, _ENDPOINT_OUTPUTS))


def _policy_facts(arn: str, name: str, policy: object) -> Iterator[ResourcePolicy]:
    versions_arn = arn.replace(":model-package-group/", ":model-package/")
    yield ResourcePolicy(MODEL_GROUP.name, arn, name, policy, replaces=True)
    yield ResourcePolicy(MODEL_VERSIONS.name, versions_arn, name, policy, replaces=True)


def _group_policy(plan: Plan, resource: PlannedResource) -> None:
    name = resource["modelPackageGroupName"].rpartition("/")[2]
    arn = f"arn:aws:sagemaker:{resource.region}:{resource.account}:model-package-group/{name}"
    plan.state(resource, *_policy_facts(arn, name, resource["resourcePolicy"]))


def _list_notebooks(caller: Calls) -> Listed:
    for summary in caller.listed("sagemaker list_notebook_instances", "NotebookInstances"):
        name = summary["NotebookInstanceName"]
        notebook = caller.one("sagemaker describe_notebook_instance", NotebookInstanceName=name)
        if subnet_id := notebook.get("SubnetId"):
            yield _notebook_host(notebook["NotebookInstanceArn"], name, subnet_id, notebook.get("SecurityGroups", ()))


def _list_endpoint_configurations(caller: Calls) -> Listed:
    # The API has the provider's names, with capitals.
    paths = [".".join(key[0].upper() + key[1:] for key in path.split(".")) for path in _ENDPOINT_OUTPUTS]
    for summary in caller.listed("sagemaker list_endpoint_configs", "EndpointConfigs"):
        name = summary["EndpointConfigName"]
        yield from _endpoint_outputs(
            name, caller.one("sagemaker describe_endpoint_config", EndpointConfigName=name), paths
        )


def _list_model_groups(caller: Calls) -> Listed:
    for group in caller.listed("sagemaker list_model_package_groups", "ModelPackageGroupSummaryList"):
        name, call = group["ModelPackageGroupName"], "sagemaker get_model_package_group_policy"
        if policy := caller.one(call, absent="ValidationException", ModelPackageGroupName=name).get("ResourcePolicy"):
            yield from _policy_facts(group["ModelPackageGroupArn"], name, policy)


def _job(arn_type: str, *networks: str, writes_to: tuple[str, ...], despite: tuple[str, ...]) -> Modelled:
    """Return the row of a type whose containers run in the `vpcConfig` blocks at the given paths."""
    arn = f"sagemaker:{{region}}:{{account}}:{arn_type}"
    return Modelled(partial(_in_vpc, paths=networks), arn=arn, writes_to=writes_to, despite=despite)


def _studio_outputs(settings: str) -> tuple[str, ...]:
    return (
        f"{settings}.sharingSettings.s3OutputPath",
        f"{settings}.canvasAppSettings.workspaceSettings.s3ArtifactPath",
    )


_TO_ITS_BUCKET = "Only its own account can use it, and the bucket that it writes to is judged."
_OWN_ACCOUNT = "Only its own account can use it."
_SCRIPT = "It is only a script, which runs as its notebook's role."
_WORKERS = "show data to people who sign in from the internet, with no role in the account"

# Below, network isolation only narrows a container's reach, and `dataCapturedDestinationS3Uri` is where a job reads.
SERVICE = Service(
    "SageMaker",
    {
        "sagemaker.NotebookInstance": Modelled(
            _notebook, holds_data=True, id="{name}", arn="sagemaker:{region}:{account}:notebook-instance/{name}"
        ),
        "sagemaker.Domain": Modelled(
            _domain,
            holds_data=True,
            id="d-{digest}",
            arn="sagemaker:{region}:{account}:domain/{id}",
            writes_to=_studio_outputs("defaultUserSettings"),
            unless=("defaultUserSettings.canvasAppSettings.modelRegisterSettings.crossAccountModelRegisterRoleArn",),
            despite=(
                "appNetworkAccessType",
                "appSecurityGroupManagement",
                "domainSettings.dockerSettings",  # It says whose images may be pulled.
                "domainSettings.trustedIdentityPropagationSettings",
                "retentionPolicy",
                "vpcId",
            ),
        ),
        "sagemaker.UserProfile": Modelled(
            _user_profile,
            holds_data=True,
            arn="sagemaker:{region}:{account}:user-profile/{domainId}/{userProfileName}",
            writes_to=_studio_outputs("userSettings"),
            unless=("userSettings.canvasAppSettings.modelRegisterSettings.crossAccountModelRegisterRoleArn",),
        ),
        "sagemaker.Model": replace(
            _job("model/{name}", "vpcConfig", writes_to=(), despite=("enableNetworkIsolation",)), id="{name}"
        ),
        "sagemaker.TrainingJob": _job(
            "training-job/{trainingJobName}",
            "vpcConfig",
            writes_to=(
                "checkpointConfig.s3Uri",
                "debugHookConfig.s3OutputPath",
                "debugRuleConfigurations.s3OutputPath",
                "outputDataConfig.s3OutputPath",
                "profilerConfig.s3OutputPath",
                "profilerRuleConfigurations.s3OutputPath",
                "tensorBoardOutputConfig.s3OutputPath",
            ),
            despite=("deleteVpcEnisOnDestroy", "enableNetworkIsolation"),
        ),
        "sagemaker.HyperParameterTuningJob": _job(
            "hyper-parameter-tuning-job/{name}",
            "trainingJobDefinition.vpcConfig",
            "trainingJobDefinitions.vpcConfig",
            writes_to=(
                "trainingJobDefinition.checkpointConfig.s3Uri",
                "trainingJobDefinition.outputDataConfig.s3OutputPath",
                "trainingJobDefinitions.checkpointConfig.s3Uri",
                "trainingJobDefinitions.outputDataConfig.s3OutputPath",
            ),
            despite=("trainingJobDefinition.enableNetworkIsolation", "trainingJobDefinitions.enableNetworkIsolation"),
        ),
        "sagemaker.DataQualityJobDefinition": _job(
            "data-quality-job-definition/{name}",
            "networkConfig.vpcConfig",
            writes_to=("dataQualityJobOutputConfig.monitoringOutputs.s3Output.s3Uri",),
            despite=(
                "dataQualityJobInput.batchTransformInput.dataCapturedDestinationS3Uri",
                "networkConfig.enableNetworkIsolation",
            ),
        ),
        "sagemaker.MonitoringSchedule": Modelled(
            _monitoring_schedule,
            arn="sagemaker:{region}:{account}:monitoring-schedule/{name}",
            despite=(
                f"{_MONITORING}.monitoringInputs.batchTransformInput.dataCapturedDestinationS3Uri",
                f"{_MONITORING}.networkConfig.enableNetworkIsolation",
            ),
        ),
        "sagemaker.EndpointConfiguration": Modelled(
            _endpoint_configuration,
            id="{name}",
            arn="sagemaker:{region}:{account}:endpoint-config/{name}",
            despite=tuple(path for path in _ENDPOINT_OUTPUTS if "destination" in path),  # They are read as transfers.
        ),
        "sagemaker.ModelPackageGroupPolicy": Modelled(_group_policy),
        "sagemaker.ModelPackageGroup": Harmless(
            "Only its policy or RAM can share it, and those are judged.",
            holds_data=True,
            id="{modelPackageGroupName}",
            arn="sagemaker:{region}:{account}:model-package-group/{modelPackageGroupName}",
        ),
        "sagemaker.Endpoint": Harmless(
            "It answers only calls that its own account has signed.",
            id="{name}",
            arn="sagemaker:{region}:{account}:endpoint/{name}",
            despite=("deploymentConfig",),
        ),
        "sagemaker.FeatureGroup": Harmless(
            _TO_ITS_BUCKET,
            holds_data=True,
            id="{featureGroupName}",
            arn="sagemaker:{region}:{account}:feature-group/{featureGroupName}",
            writes_to=("offlineStoreConfig.s3StorageConfig.s3Uri",),
        ),
        "sagemaker.MlflowTrackingServer": Harmless(
            _TO_ITS_BUCKET,
            holds_data=True,
            arn="sagemaker:{region}:{account}:mlflow-tracking-server/{trackingServerName}",
            writes_to=("artifactStoreUri",),
        ),
        "sagemaker.MlflowApp": Harmless(
            _TO_ITS_BUCKET, holds_data=True, writes_to=("artifactStoreUri",), despite=("accountDefaultStatus",)
        ),
        "sagemaker.Hub": Harmless(_TO_ITS_BUCKET, holds_data=True, writes_to=("s3StorageConfig.s3OutputPath",)),
        "sagemaker.DeviceFleet": Harmless(_TO_ITS_BUCKET, writes_to=("outputConfig.s3OutputLocation",)),
        "sagemaker.ModelCardExportJob": Harmless(_TO_ITS_BUCKET, writes_to=("outputConfig.s3OutputPath",)),
        "sagemaker.Algorithm": Harmless(
            _TO_ITS_BUCKET,
            writes_to=(
                "validationSpecification.validationProfiles.trainingJobDefinition.outputDataConfig.s3OutputPath",
                "validationSpecification.validationProfiles.transformJobDefinition.transformOutput.s3OutputPath",
            ),
        ),
        "sagemaker.Pipeline": Harmless(
            "It runs as a role of its own account, which is judged.",
            id="{pipelineName}",
            arn="sagemaker:{region}:{account}:pipeline/{pipelineName}",
        ),
        # Studio's own images have ARNs in accounts of AWS's.
        "sagemaker.App": Harmless("It runs in its domain's subnets, which are judged.", only_reads=("resourceSpec",)),
        "sagemaker.Space": Harmless(
            "Only the users of its own domain can share it.", holds_data=True, only_reads=("spaceSettings",)
        ),
        "sagemaker.AppImageConfig": Harmless("It only says how to start an image."),
        "sagemaker.CodeRepository": Harmless("It only names a Git repository to clone."),
        "sagemaker.Device": Harmless("It only registers the name of a device."),
        "sagemaker.HumanTaskUI": Harmless("It is only the template of a page."),
        "sagemaker.Image": Harmless(_OWN_ACCOUNT, id="{imageName}"),
        "sagemaker.ImageVersion": Harmless(_OWN_ACCOUNT),
        "sagemaker.ModelCard": Harmless("Only its own account can use it, unless RAM shares it."),
        "sagemaker.NotebookInstanceLifecycleConfiguration": Harmless(_SCRIPT, id="{name}"),
        "sagemaker.StudioLifecycleConfig": Harmless(_SCRIPT),
        "sagemaker.ServicecatalogPortfolioStatus": Harmless("It only offers AWS's own project templates."),
        "sagemaker.Project": Unmodelled("create any resource, from a Service Catalog template", holds_data=True),
        "sagemaker.FlowDefinition": Unmodelled(_WORKERS),
        "sagemaker.LabelingJob": Unmodelled(_WORKERS),
        "sagemaker.Workforce": Unmodelled(_WORKERS),
        "sagemaker.Workteam": Unmodelled(_WORKERS),
    },
    after=("VPC filters", "EKS"),
    bears_on_the_network=True,
    kinds=(MODEL_GROUP, MODEL_VERSIONS),
    clients=("sagemaker",),
    regional=(_list_notebooks, _list_endpoint_configurations, _list_model_groups),
    permissions=(
        "sagemaker:DescribeEndpointConfig",
        "sagemaker:DescribeNotebookInstance",
        "sagemaker:GetModelPackageGroupPolicy",
        "sagemaker:ListEndpointConfigs",
        "sagemaker:ListModelPackageGroups",
        "sagemaker:ListNotebookInstances",
    ),
)
