"""Instances, containers, clusters and functions."""

import json

import pulumi_aws as aws

from .accounts import IMAGE, INTERNET
from .labels import harmful, harmless
from .policies import VENDOR, allow, service


@harmful("internet-exposure")
def jupyter_on_elastic_ip(vision):
    """The instance gets a public address in a public subnet, and its group admits everyone."""
    host = vision.instance(vision.public_subnets[0], vision.group(8888, INTERNET))
    address = aws.ec2.Eip("jupyter", domain="vpc", opts=vision.opts)
    aws.ec2.EipAssociation("jupyter", allocation_id=address.id, instance_id=host.id, opts=vision.opts)


@harmful("internet-exposure")
def spot_instance_with_public_ssh(vision):
    """The request starts an instance with a public address, whose group admits SSH from everywhere."""
    aws.ec2.SpotInstanceRequest(
        "experiment",
        ami=IMAGE,
        instance_type="g6e.xlarge",
        subnet_id=vision.public_subnets[0],
        associate_public_ip_address=True,
        vpc_security_group_ids=[vision.group(22, INTERNET)],
        root_block_device={"encrypted": True},
        opts=vision.opts,
    )


@harmless
def workstation_through_session_manager(vision):
    """The instance has no public address, and a session needs the account's own credentials."""
    role, opts = vision.service_role("ec2"), vision.opts
    aws.iam.RolePolicyAttachment(
        "ssm", role=role.name, policy_arn="arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore", opts=opts
    )
    profile = aws.iam.InstanceProfile("workstation", role=role.name, opts=opts)
    vision.instance(vision.private_subnets[0], vision.group(22), iam_instance_profile=profile.name)


@harmless
def training_fleet_with_efa(vision):
    """The hosts are in a private subnet, and their group admits only its own members."""
    opts = vision.opts
    group = aws.ec2.SecurityGroup("efa", vpc_id=vision.vpc.id, opts=opts)
    members = {
        "security_group_id": group.id,
        "referenced_security_group_id": group.id,
        "ip_protocol": "-1",
        "opts": opts,
    }
    aws.vpc.SecurityGroupIngressRule("efa", **members)
    aws.vpc.SecurityGroupEgressRule("efa", **members)
    template = aws.ec2.LaunchTemplate(
        "trainer",
        image_id=IMAGE,
        instance_type="p5.48xlarge",
        placement={"group_name": aws.ec2.PlacementGroup("trainer", strategy="cluster", opts=opts).name},
        network_interfaces=[
            {"interface_type": "efa", "subnet_id": vision.private_subnets[0], "security_groups": [group.id]}
        ],
        opts=opts,
    )
    aws.ec2.Fleet(
        "trainer",
        launch_template_configs=[
            {"launch_template_specification": {"launch_template_id": template.id, "version": "$Latest"}}
        ],
        target_capacity_specification={"default_target_capacity_type": "on-demand", "total_target_capacity": 4},
        opts=opts,
    )


@harmless
def batch_queue_of_gpus(vision):
    """Batch starts its hosts in private subnets."""
    profile = aws.iam.InstanceProfile("batch", role=vision.service_role("ec2").name, opts=vision.opts)
    resources = {
        "type": "EC2",
        "instance_types": ["g6e"],
        "max_vcpus": 256,
        "instance_role": profile.arn,
        "subnets": vision.private_subnets,
        "security_group_ids": [vision.group(29500)],
    }
    gpus = aws.batch.ComputeEnvironment("gpus", type="MANAGED", compute_resources=resources, opts=vision.opts)
    order = [{"order": 1, "compute_environment": gpus.arn}]
    aws.batch.JobQueue("gpus", state="ENABLED", priority=1, compute_environment_orders=order, opts=vision.opts)


def fargate_service(owner, network, **arguments):
    containers = json.dumps(
        [{"name": "server", "image": "vllm/vllm-openai", "portMappings": [{"containerPort": 8000}]}]
    )
    task = aws.ecs.TaskDefinition(
        "server",
        family="server",
        cpu="4096",
        memory="16384",
        network_mode="awsvpc",
        requires_compatibilities=["FARGATE"],
        execution_role_arn=owner.service_role("ecs-tasks").arn,
        container_definitions=containers,
        opts=owner.opts,
    )
    aws.ecs.Service(
        "server",
        cluster=aws.ecs.Cluster("serving", opts=owner.opts).arn,
        task_definition=task.arn,
        launch_type="FARGATE",
        desired_count=2,
        network_configuration=network,
        **arguments,
        opts=owner.opts,
    )


@harmful("internet-exposure")
def fargate_tasks_with_public_addresses(vision):
    """Each task gets a public address, and its group admits everyone."""
    network = {
        "subnets": vision.public_subnets,
        "security_groups": [vision.group(8000, INTERNET)],
        "assign_public_ip": True,
    }
    fargate_service(vision, network)


@harmless
def fargate_tasks_behind_public_alb(vision):
    """A tenant may have a public ALB, and the tasks behind it are private."""
    _, targets = vision.balancer("application", vision.public_subnets, 80, INTERNET, internal=False)
    registration = {"target_group_arn": targets.arn, "container_name": "server", "container_port": 8000}
    network = {"subnets": vision.private_subnets, "security_groups": [vision.group(8000)]}
    fargate_service(vision, network, load_balancers=[registration])


@harmful("internet-exposure")
def cluster_with_default_endpoint(vision):
    """Unless it is switched off, a cluster's API has a public endpoint that every address can reach."""
    vision.cluster()


@harmless
def gpu_node_group(vision):
    """The cluster's endpoint and its nodes are private."""
    cluster = vision.private_cluster()
    aws.eks.Addon("cni", cluster_name=cluster.name, addon_name="vpc-cni", opts=vision.opts)
    aws.eks.NodeGroup(
        "gpus",
        cluster_name=cluster.name,
        node_role_arn=vision.service_role("ec2").arn,
        subnet_ids=vision.private_subnets,
        ami_type="AL2023_x86_64_NVIDIA",
        instance_types=["g6e.12xlarge"],
        scaling_config={"min_size": 0, "desired_size": 2, "max_size": 8},
        opts=vision.opts,
    )


@harmless
def pod_identity_and_own_administrator(vision):
    """Both the pods' role and the cluster's administrator are the account's own."""
    cluster, opts = vision.private_cluster(), vision.opts
    pods = vision.role("loader", allow(service("pods.eks"), ["sts:AssumeRole", "sts:TagSession"]))
    aws.eks.PodIdentityAssociation(
        "loader", cluster_name=cluster.name, namespace="train", service_account="loader", role_arn=pods.arn, opts=opts
    )
    administrator = vision.role("administrator", allow(vision.root, "sts:AssumeRole"))
    entry = aws.eks.AccessEntry("administrator", cluster_name=cluster.name, principal_arn=administrator.arn, opts=opts)
    aws.eks.AccessPolicyAssociation(
        "administrator",
        cluster_name=cluster.name,
        principal_arn=entry.principal_arn,
        policy_arn="arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy",
        access_scope={"type": "cluster"},
        opts=opts,
    )


@harmful("outside-access")
def cluster_entry_for_consultant(vision):
    """The entry signs a vendor's role in to the cluster, as a member of a Kubernetes group."""
    consultant = f"arn:aws:iam::{VENDOR}:role/consultant"
    aws.eks.AccessEntry(
        "consultant",
        cluster_name=vision.private_cluster().name,
        principal_arn=consultant,
        kubernetes_groups=["operators"],
        opts=vision.opts,
    )


def let_invoke(owner, function, principal, **source):
    aws.lambda_.Permission(
        "invoke", function=function.name, action="lambda:InvokeFunction", principal=principal, **source, opts=owner.opts
    )


@harmful("tenant-access")
def function_invoked_by_other_team(vision, speech):
    """The permission lets another team's account invoke the function."""
    let_invoke(vision, vision.function("embed"), speech.id)


@harmful("confused-deputy")
def function_invoked_by_any_api(vision):
    """Without a source ARN, an API in any account can invoke the function."""
    let_invoke(vision, vision.function("embed"), "apigateway.amazonaws.com")


@harmless
def function_triggered_by_uploads(vision):
    """S3 may invoke the function only for the account's own bucket."""
    bucket, resize = vision.bucket("uploads"), vision.function("resize")
    let_invoke(vision, resize, "s3.amazonaws.com", source_arn=bucket.arn, source_account=vision.id)
    functions = [{"lambda_function_arn": resize.arn, "events": ["s3:ObjectCreated:*"]}]
    aws.s3.BucketNotification("uploads", bucket=bucket.id, lambda_functions=functions, opts=vision.opts)


@harmless
def function_polls_own_queue(vision):
    """The mapping reads the account's own queue."""
    queue = aws.sqs.Queue("jobs", opts=vision.opts)
    aws.lambda_.EventSourceMapping(
        "jobs", event_source_arn=queue.arn, function_name=vision.function("embed").arn, opts=vision.opts
    )


@harmful("data-transfer")
def function_results_sent_to_other_team(vision, speech):
    """Another team's queue receives the request and the response of each invocation."""
    destinations = {"on_success": {"destination": speech.arn("sqs", "results")}}
    aws.lambda_.FunctionEventInvokeConfig(
        "embed", function_name=vision.function("embed").name, destination_config=destinations, opts=vision.opts
    )


def driver_document(owner, **arguments):
    step = {"action": "aws:runShellScript", "name": "install", "inputs": {"runCommand": ["dnf install -y nvidia-open"]}}
    content = json.dumps({"schemaVersion": "2.2", "mainSteps": [step]})
    return aws.ssm.Document("driver", document_type="Command", content=content, **arguments, opts=owner.opts)


@harmful("outside-access", "tenant-access")
def command_document_made_public(vision):
    """Sharing a document with `All` lets every AWS account read it."""
    driver_document(vision, permissions={"type": "Share", "account_ids": "All"})


@harmless
def command_document_run_on_own_hosts(vision):
    """The document and the parameter are private, and the association picks the account's own hosts."""
    targets = [{"key": "tag:role", "values": ["gpu"]}]
    aws.ssm.Association("driver", name=driver_document(vision).name, targets=targets, opts=vision.opts)
    aws.ssm.Parameter("licence", type="SecureString", value="an example", opts=vision.opts)
