import pytest

from bulkhead.services import sagemaker
from bulkhead.services.base.facts import Transfer
from support.planner import A, B, policy, root
from support.workloads import UNDECIDED, Site, deployed_site, planned_site, workloads

URI = "s3://results/runs"
MONITORING = {"monitoringOutputConfig": {"monitoringOutputs": {"s3Output": {"s3Uri": URI}}}}


def add_team(plan, site):
    config = {"subnets": [site.subnet], "securityGroupIds": [site.group]}
    domain = plan.add("sagemaker.Domain", domainName="lab", subnetIds=[site.subnet], defaultUserSettings={})
    plan.add("sagemaker.UserProfile", domainId=domain.id, userSettings={"securityGroups": [site.group]})
    plan.add("sagemaker.NotebookInstance", subnetId=site.subnet, securityGroups=[site.group])
    plan.add("sagemaker.Model", vpcConfig=config)
    plan.add("sagemaker.TrainingJob", vpcConfig=config)
    plan.add("sagemaker.Endpoint", endpointConfigName=plan.add("sagemaker.EndpointConfiguration").id)


def test_a_teams_everyday_resources_pass(plan):
    add_team(plan, planned_site(plan))
    assert (len(plan.estate().network.interfaces), plan.rules()) == (5, set())


def test_they_are_undecided_in_a_network_that_is_not_in_the_plan(plan):
    add_team(plan, Site("vpc-1", "subnet-1", "sg-1"))
    assert plan.rules() == UNDECIDED


@pytest.mark.parametrize(("owner", "rules"), [(A, {"data-transfer"}), (B, set())])
@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("TrainingJob", {"outputDataConfig": {"s3OutputPath": URI}}),
        ("EndpointConfiguration", {"dataCaptureConfig": {"destinationS3Uri": URI}}),
        ("MlflowTrackingServer", {"artifactStoreUri": URI}),
        ("MonitoringSchedule", {"monitoringScheduleConfig": {"monitoringJobDefinition": MONITORING}}),
    ],
)
def test_results_must_not_go_to_another_tenant(plan, kind, inputs, owner, rules):
    plan.add("s3.Bucket", account=owner, bucket="results")
    plan.add(f"sagemaker.{kind}", **inputs)
    assert plan.rules() == rules


@pytest.mark.parametrize(("account", "rules"), [(A, {"tenant-access"}), (B, set())])
@pytest.mark.parametrize("part", ["model-package-group/llm", "model-package/llm/*"])
def test_a_model_groups_policy_governs_the_group_and_its_versions(plan, part, account, rules):
    document = policy(root(account), "sagemaker:Describe*", f"arn:aws:sagemaker:us-east-1:{B}:{part}")
    plan.add("sagemaker.ModelPackageGroupPolicy", modelPackageGroupName="llm", resourcePolicy=document)
    assert plan.rules() == rules


def test_the_plan_and_the_cloud_agree(plan, cloud):
    site, deployed, document = planned_site(plan), deployed_site(cloud), policy(root(A), "sagemaker:Describe*")
    plan.add("sagemaker.NotebookInstance", name="lab", subnetId=site.subnet, securityGroups=[site.group])
    plan.add("sagemaker.ModelPackageGroupPolicy", modelPackageGroupName="llm", resourcePolicy=document)
    plan.add("sagemaker.EndpointConfiguration", name="llm", dataCaptureConfig={"destinationS3Uri": URI})
    client, role = deployed.client("sagemaker"), f"arn:aws:iam::{deployed.account}:role/lab"
    client.create_notebook_instance(
        NotebookInstanceName="lab",
        InstanceType="ml.t2.medium",
        RoleArn=role,
        SubnetId=deployed.subnet,
        SecurityGroupIds=[deployed.group],
    )
    for name in ("llm", "unshared"):
        client.create_model_package_group(ModelPackageGroupName=name)
    client.put_model_package_group_policy(ModelPackageGroupName="llm", ResourcePolicy=document)
    client.create_model(ModelName="llm", ExecutionRoleArn=role)
    client.create_endpoint_config(
        EndpointConfigName="llm",
        ProductionVariants=[{"VariantName": "all", "ModelName": "llm", "InstanceType": "ml.t2.medium"}],
        DataCaptureConfig={
            "InitialSamplingPercentage": 100,
            "DestinationS3Uri": URI,
            "CaptureOptions": [{"CaptureMode": "Input"}],
        },
    )
    planned, found = (
        (
            workloads(estate, place),
            [transfer for _, transfer in estate.stated(Transfer)],
            [(model.kind, model.name, model.policies[0].document) for model in estate.access.resources.values()],
        )
        for estate, place in ((plan.estate(), site), (deployed.read(sagemaker.SERVICE), deployed))
    )
    assert planned == found
    assert all(planned)
