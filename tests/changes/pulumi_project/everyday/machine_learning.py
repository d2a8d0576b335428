"""SageMaker, and the registries and builds that feed it."""

import json

import pulumi
import pulumi_aws as aws

from .labels import harmful, harmless
from .policies import IN_ORGANIZATION, ORGANIZATION_ARN, VENDOR, allow, policy, service

PULL = ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"]


@harmless
def studio_domain_in_vpc(vision):
    """Studio signs in only the account's own IAM principals, and its traffic stays in the VPC."""
    domain = aws.sagemaker.Domain(
        "studio",
        domain_name="studio",
        auth_mode="IAM",
        app_network_access_type="VpcOnly",
        vpc_id=vision.vpc.id,
        subnet_ids=vision.private_subnets,
        default_user_settings={
            "execution_role": vision.service_role("sagemaker").arn,
            "security_groups": [vision.group(2049)],
        },
        opts=vision.opts,
    )
    aws.sagemaker.UserProfile("ada", domain_id=domain.id, user_profile_name="ada", opts=vision.opts)


@harmless
def notebook_in_private_subnet(vision):
    """A notebook instance opens only through a URL that an IAM principal of the account has signed."""
    aws.sagemaker.NotebookInstance(
        "research",
        instance_type="ml.g5.xlarge",
        role_arn=vision.service_role("sagemaker").arn,
        subnet_id=vision.private_subnets[0],
        security_groups=[vision.group(443)],
        direct_internet_access="Disabled",
        opts=vision.opts,
    )


def serve_model(owner, capture_bucket):
    opts = owner.opts
    container = {
        "image": "763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-inference:2.6.0-gpu-py312",
        "model_data_url": pulumi.Output.concat("s3://", owner.bucket("models").bucket, "/detector.tar.gz"),
    }
    model = aws.sagemaker.Model(
        "detector", execution_role_arn=owner.service_role("sagemaker").arn, primary_container=container, opts=opts
    )
    configuration = aws.sagemaker.EndpointConfiguration(
        "detector",
        production_variants=[{"model_name": model.name, "instance_type": "ml.g5.xlarge", "initial_instance_count": 1}],
        data_capture_config={
            "enable_capture": True,
            "initial_sampling_percentage": 100,
            "capture_options": [{"capture_mode": "Input"}],
            "destination_s3_uri": pulumi.Output.concat("s3://", capture_bucket.bucket, "/captured"),
        },
        opts=opts,
    )
    aws.sagemaker.Endpoint("detector", endpoint_config_name=configuration.name, opts=opts)


@harmless
def inference_endpoint(vision):
    """Only the account's own principals can invoke an endpoint, and the image is one of AWS's."""
    serve_model(vision, vision.bucket("captured"))


@harmful("data-transfer")
def inference_requests_captured_for_other_team(vision, speech):
    """The endpoint writes each request into another team's bucket, which has only to accept it."""
    serve_model(vision, speech.bucket("captured"))


@harmful("tenant-access")
def model_registry_for_other_team(vision, speech):
    """The group's policy lets another team deploy its models."""
    group = aws.sagemaker.ModelPackageGroup("detectors", model_package_group_name="detectors", opts=vision.opts)
    deploying = allow(
        speech.root,
        ["sagemaker:DescribeModelPackage", "sagemaker:CreateModel"],
        vision.arn("sagemaker", "model-package/detectors/*"),
    )
    aws.sagemaker.ModelPackageGroupPolicy(
        "detectors",
        model_package_group_name=group.model_package_group_name,
        resource_policy=policy(deploying),
        opts=vision.opts,
    )


@harmless
def mlflow_tracking_server(vision):
    """The server takes only signed requests of the account, and keeps its artifacts in the team's own bucket."""
    aws.sagemaker.MlflowTrackingServer(
        "experiments",
        tracking_server_name="experiments",
        role_arn=vision.service_role("sagemaker").arn,
        artifact_store_uri=pulumi.Output.concat("s3://", vision.bucket("artifacts").bucket),
        opts=vision.opts,
    )


@harmful("tenant-access")
def vector_bucket_queried_by_other_team(vision, speech):
    """The vector bucket's policy lets another team query and fetch the embeddings."""
    bucket = aws.s3.VectorsVectorBucket("embeddings", vector_bucket_name="embeddings", opts=vision.opts)
    indexes = pulumi.Output.concat(bucket.vector_bucket_arn, "/index/*")
    querying = policy(allow(speech.root, ["s3vectors:QueryVectors", "s3vectors:GetVectors"], indexes))
    aws.s3.VectorsVectorBucketPolicy(
        "embeddings", vector_bucket_arn=bucket.vector_bucket_arn, policy=querying, opts=vision.opts
    )


@harmful("tenant-access")
def images_pulled_by_other_team(vision, speech):
    """The repository's policy lets another team pull its images."""
    repository = aws.ecr.Repository("trainer", name="trainer", opts=vision.opts)
    aws.ecr.RepositoryPolicy(
        "trainer", repository=repository.name, policy=policy(allow(speech.root, PULL)), opts=vision.opts
    )


@harmless
def images_pulled_by_own_functions(vision):
    """Lambda may pull only for the account's own functions."""
    repository, opts = (
        aws.ecr.Repository("resize", name="resize", image_tag_mutability="IMMUTABLE", opts=vision.opts),
        vision.opts,
    )
    own_functions = {"StringLike": {"aws:sourceArn": vision.arn("lambda", "function:*")}}
    aws.ecr.RepositoryPolicy(
        "resize",
        repository=repository.name,
        policy=policy(allow(service("lambda"), PULL, None, own_functions)),
        opts=opts,
    )
    selection = {"tagStatus": "untagged", "countType": "imageCountMoreThan", "countNumber": 10}
    expiry = json.dumps({"rules": [{"rulePriority": 1, "selection": selection, "action": {"type": "expire"}}]})
    aws.ecr.LifecyclePolicy("resize", repository=repository.name, policy=expiry, opts=opts)


@harmful("data-transfer")
def registry_replicated_to_vendor(vision):
    """Each image that is pushed is copied to a vendor's registry."""
    rules = [{"destinations": [{"region": "us-east-1", "registry_id": VENDOR}]}]
    aws.ecr.ReplicationConfiguration("vendor", replication_configuration={"rules": rules}, opts=vision.opts)


@harmless
def pull_through_cache(vision):
    """The cache only fetches public images into the account."""
    aws.ecr.PullThroughCacheRule(
        "kubernetes", ecr_repository_prefix="k8s", upstream_registry_url="registry.k8s.io", opts=vision.opts
    )


@harmful("tenant-access")
def cached_images_for_organization(vision):
    """Each repository that is made from the template lets the whole organisation pull."""
    pulling = policy(allow("*", PULL, None, IN_ORGANIZATION))
    aws.ecr.RepositoryCreationTemplate(
        "all", prefix="ROOT", applied_fors=["REPLICATION"], repository_policy=pulling, opts=vision.opts
    )


def package_index(owner):
    domain = aws.codeartifact.Domain("packages", domain="packages", opts=owner.opts)
    upstream = {"external_connection_name": "public:pypi"}
    return domain, aws.codeartifact.Repository(
        "wheels", domain=domain.domain, repository="wheels", external_connections=upstream, opts=owner.opts
    )


@harmless
def private_package_index(vision):
    """The repository fetches from a public index, and publishes nothing to it."""
    package_index(vision)


@harmful("tenant-access")
def package_index_for_other_team(vision, speech):
    """The policies of the domain and the repository together let another team install the packages."""
    domain, repository = package_index(vision)
    token = policy(allow(speech.root, "codeartifact:GetAuthorizationToken", "*"))
    aws.codeartifact.DomainPermissions("packages", domain=domain.domain, policy_document=token, opts=vision.opts)
    reading = policy(allow(speech.root, "codeartifact:ReadFromRepository", "*"))
    aws.codeartifact.RepositoryPermissionsPolicy(
        "wheels", domain=domain.domain, repository=repository.repository, policy_document=reading, opts=vision.opts
    )


def build_project(owner, **arguments):
    aws.codebuild.Project(
        "images",
        service_role=owner.service_role("codebuild").arn,
        source={"type": "GITHUB", "location": "https://github.com/acme/vision.git"},
        artifacts={"type": "NO_ARTIFACTS"},
        environment={
            "type": "LINUX_CONTAINER",
            "compute_type": "BUILD_GENERAL1_LARGE",
            "image": "aws/codebuild/standard:7.0",
        },
        **arguments,
        opts=owner.opts,
    )


@harmless
def image_build_in_vpc(vision):
    """The builds run in private subnets, and only the account sees them."""
    build_project(
        vision,
        vpc_config={
            "vpc_id": vision.vpc.id,
            "subnets": vision.private_subnets,
            "security_group_ids": [vision.group(443)],
        },
    )


@harmful("unmodelled")
def build_logs_made_public(vision):
    """Anyone can read a public project's logs and artifacts without signing in."""
    reader = vision.role("logs", allow(service("codebuild"), "sts:AssumeRole"), allow(None, "logs:GetLogEvents", "*"))
    build_project(vision, project_visibility="PUBLIC_READ", resource_access_role=reader.arn)


@harmful("tenant-access")
def machine_image_for_organization(vision):
    """Every account of the organisation can launch the image, and so read its disk."""
    image = aws.ec2.AmiFromInstance("trainer", source_instance_id="i-0123456789abcdef0", opts=vision.opts)
    aws.ec2.AmiLaunchPermission("everyone", image_id=image.id, organization_arn=ORGANIZATION_ARN, opts=vision.opts)


@harmless
def machine_image_for_own_production(vision, vision_prod):
    """The account that may launch the image is the same team's."""
    image = aws.ec2.AmiFromInstance("trainer", source_instance_id="i-0123456789abcdef0", opts=vision.opts)
    aws.ec2.AmiLaunchPermission("production", image_id=image.id, account_id=vision_prod.id, opts=vision.opts)
