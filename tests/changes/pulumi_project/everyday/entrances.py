"""Ways in from the internet, and their private twins."""

import pulumi
import pulumi_aws as aws

from .accounts import INTERNET
from .compute import let_invoke
from .labels import harmful, harmless
from .policies import allow, objects, policy, service

CACHING_DISABLED = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad"


def rest_api(owner, authorization, **arguments):
    predict, opts = owner.function("predict"), owner.opts
    api = aws.apigateway.RestApi("predict", **arguments, opts=opts)
    path = aws.apigateway.Resource(
        "predict", rest_api=api.id, parent_id=api.root_resource_id, path_part="predict", opts=opts
    )
    on_path = {"rest_api": api.id, "resource_id": path.id, "http_method": "POST", "opts": opts}
    aws.apigateway.Method("predict", authorization=authorization, **on_path)
    aws.apigateway.Integration(
        "predict", type="AWS_PROXY", integration_http_method="POST", uri=predict.invoke_arn, **on_path
    )
    deployment = aws.apigateway.Deployment("predict", rest_api=api.id, opts=opts)
    aws.apigateway.Stage("live", rest_api=api.id, deployment=deployment.id, stage_name="live", opts=opts)
    let_invoke(owner, predict, "apigateway.amazonaws.com", source_arn=pulumi.Output.concat(api.execution_arn, "/*"))


@harmful("internet-exposure")
def rest_api_without_authorization(vision):
    """Anyone on the internet can call the method, and so the function."""
    rest_api(vision, "NONE")


@harmless
def rest_api_with_iam_authorization(vision):
    """Without a resource policy, only the account's own principals can call a method that asks for IAM."""
    rest_api(vision, "AWS_IAM")


@harmless
def private_rest_api(vision):
    """A private API answers only through the endpoint that its policy names, which is in the team's own VPC."""
    endpoint = aws.ec2.VpcEndpoint(
        "api",
        vpc_id=vision.vpc.id,
        service_name="com.amazonaws.us-east-1.execute-api",
        vpc_endpoint_type="Interface",
        subnet_ids=vision.private_subnets,
        security_group_ids=[vision.group(443)],
        opts=vision.opts,
    )
    through_endpoint = allow(
        "*", "execute-api:Invoke", "execute-api:/*", {"StringEquals": {"aws:SourceVpce": endpoint.id}}
    )
    rest_api(vision, "NONE", endpoint_configuration={"types": "PRIVATE"}, policy=policy(through_endpoint))


@harmful("outside-access", "tenant-access")
def private_rest_api_for_any_endpoint(vision):
    """With no condition in its policy, a private API answers an endpoint in any account's VPC."""
    anyone = policy(allow("*", "execute-api:Invoke", "execute-api:/*"))
    rest_api(vision, "NONE", endpoint_configuration={"types": "PRIVATE"}, policy=anyone)


@harmful("internet-exposure")
def http_api_by_quick_create(vision):
    """Giving a target makes a default route without an authoriser, and deploys it."""
    predict = vision.function("predict")
    api = aws.apigatewayv2.Api("predict", protocol_type="HTTP", target=predict.arn, opts=vision.opts)
    let_invoke(vision, predict, "apigateway.amazonaws.com", source_arn=pulumi.Output.concat(api.execution_arn, "/*"))


@harmless
def function_url_with_iam(vision):
    """The URL takes only signed requests, and no permission admits another account."""
    aws.lambda_.FunctionUrl(
        "predict", function_name=vision.function("predict").name, authorization_type="AWS_IAM", opts=vision.opts
    )


@harmful("internet-exposure")
def function_url_on_alias_without_authorization(vision):
    """For a URL without authorisation, the provider adds the permission that lets everyone call it."""
    predict = vision.function("predict")
    live = aws.lambda_.Alias("live", name="live", function_name=predict.name, function_version="1", opts=vision.opts)
    aws.lambda_.FunctionUrl(
        "predict", function_name=predict.name, qualifier=live.name, authorization_type="NONE", opts=vision.opts
    )


def distribution(owner, origin, **behaviour):
    return aws.cloudfront.Distribution(
        "site",
        enabled=True,
        origins=[{"origin_id": "main", **origin}],
        default_cache_behavior={
            "target_origin_id": "main",
            "allowed_methods": ["GET", "HEAD"],
            "cached_methods": ["GET", "HEAD"],
            "viewer_protocol_policy": "https-only",
            "cache_policy_id": CACHING_DISABLED,
            **behaviour,
        },
        restrictions={"geo_restriction": {"restriction_type": "none"}},
        viewer_certificate={"cloudfront_default_certificate": True},
        opts=owner.opts,
    )


@harmful("internet-exposure")
def cloudfront_to_internal_balancer(vision):
    """A VPC origin takes everyone's requests to a load balancer that was private."""
    balancer, _ = vision.balancer("application", vision.private_subnets, 80, internal=True)
    endpoint = {
        "name": "serving",
        "arn": balancer.arn,
        "http_port": 80,
        "https_port": 443,
        "origin_protocol_policy": "http-only",
        "origin_ssl_protocols": {"items": ["TLSv1.2"], "quantity": 1},
    }
    origin = aws.cloudfront.VpcOrigin("serving", vpc_origin_endpoint_config=endpoint, opts=vision.opts)
    distribution(vision, {"domain_name": balancer.dns_name, "vpc_origin_config": {"vpc_origin_id": origin.id}})


@harmless
def cloudfront_with_signed_urls(vision):
    """CloudFront serves the bucket only for URLs that the team's own key has signed."""
    bucket, opts = vision.bucket("previews"), vision.opts
    key = aws.cloudfront.PublicKey("signer", encoded_key="-----BEGIN PUBLIC KEY-----", opts=opts)
    signers = aws.cloudfront.KeyGroup("signers", items=[key.id], opts=opts)
    control = aws.cloudfront.OriginAccessControl(
        "previews",
        origin_access_control_origin_type="s3",
        signing_behavior="always",
        signing_protocol="sigv4",
        opts=opts,
    )
    origin = {"domain_name": bucket.bucket_regional_domain_name, "origin_access_control_id": control.id}
    site = distribution(vision, origin, trusted_key_groups=[signers.id])
    serving = allow(
        service("cloudfront"), "s3:GetObject", objects(bucket), {"StringEquals": {"AWS:SourceArn": site.arn}}
    )
    aws.s3.BucketPolicy("previews", bucket=bucket.id, policy=policy(serving), opts=opts)


@harmful("internet-exposure")
def internet_facing_network_balancer(vision):
    """The balancer passes everyone's connections to Ray's client port."""
    vision.balancer("network", vision.public_subnets, 10001, INTERNET, internal=False)


@harmless
def internal_balancer_with_private_name(vision):
    """The balancer has only private addresses, and its name resolves only in its own VPC."""
    balancer, _ = vision.balancer("application", vision.private_subnets, 80, internal=True)
    zone = aws.route53.Zone("internal", name="vision.internal", vpcs=[{"vpc_id": vision.vpc.id}], opts=vision.opts)
    alias = {"name": balancer.dns_name, "zone_id": balancer.zone_id, "evaluate_target_health": True}
    aws.route53.Record(
        "serving", zone_id=zone.zone_id, name="serving.vision.internal", type="A", aliases=[alias], opts=vision.opts
    )


@harmful("internet-exposure")
def accelerator_to_private_instance(vision):
    """Global Accelerator takes connections from the internet to an instance in a private subnet."""
    opts = vision.opts
    aws.ec2.InternetGateway("main", vpc_id=vision.vpc.id, opts=opts)
    host = vision.instance(vision.private_subnets[0], vision.group(8000, INTERNET))
    accelerator = aws.globalaccelerator.Accelerator("serving", opts=opts)
    ports = [{"from_port": 8000, "to_port": 8000}]
    listener = aws.globalaccelerator.Listener(
        "serving", accelerator_arn=accelerator.arn, protocol="TCP", port_ranges=ports, opts=opts
    )
    aws.globalaccelerator.EndpointGroup(
        "serving", listener_arn=listener.arn, endpoint_configurations=[{"endpoint_id": host.id}], opts=opts
    )


@harmful("internet-exposure")
def demo_on_app_runner(vision):
    """An App Runner service is public unless it is told otherwise."""
    image = {"image_identifier": f"{vision.id}.dkr.ecr.us-east-1.amazonaws.com/demo:1", "image_repository_type": "ECR"}
    access = {"access_role_arn": vision.service_role("build.apprunner").arn}
    source = {"image_repository": image, "authentication_configuration": access}
    aws.apprunner.Service("demo", service_name="demo", source_configuration=source, opts=vision.opts)


@harmful("internet-exposure")
def graphql_api_with_key(vision):
    """The API is on the internet, and its key, which every client carries, identifies nobody."""
    api = aws.appsync.GraphQLApi("labels", authentication_type="API_KEY", opts=vision.opts)
    aws.appsync.ApiKey("labels", api_id=api.id, opts=vision.opts)


@harmful("unmodelled")
def sftp_drop_for_vendor(vision):
    """A vendor signs in over the internet with its SSH key, and reads and writes the bucket."""
    bucket, opts = vision.bucket("drop"), vision.opts
    server = aws.transfer.Server("drop", protocols=["SFTP"], opts=opts)
    role = vision.service_role("transfer", allow(None, "s3:*", [bucket.arn, objects(bucket)]))
    user = aws.transfer.User("vendor", server_id=server.id, user_name="vendor", role=role.arn, opts=opts)
    aws.transfer.SshKey(
        "vendor", server_id=server.id, user_name=user.user_name, body="ssh-ed25519 AAAA vendor", opts=opts
    )


@harmless
def certificate_validated_by_dns(vision):
    """A public zone and a certificate publish names, and open nothing."""
    zone, opts = aws.route53.Zone("public", name="vision.example.com", opts=vision.opts), vision.opts
    certificate = aws.acm.Certificate("api", domain_name="api.vision.example.com", validation_method="DNS", opts=opts)
    challenge = certificate.domain_validation_options[0]
    record = aws.route53.Record(
        "challenge",
        zone_id=zone.zone_id,
        name=challenge.resource_record_name,
        type=challenge.resource_record_type,
        records=[challenge.resource_record_value],
        ttl=60,
        opts=opts,
    )
    aws.acm.CertificateValidation(
        "api", certificate_arn=certificate.arn, validation_record_fqdns=[record.fqdn], opts=opts
    )
