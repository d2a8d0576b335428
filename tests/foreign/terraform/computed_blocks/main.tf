# The provider fills in a nested block of most of these. Only the Firehose stream sends anything out.

provider "aws" {
  region = "us-east-1"
  assume_role { role_arn = "arn:aws:iam::700000000000:role/deploy" }
}

resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }

resource "aws_subnet" "a" {
  vpc_id            = aws_vpc.main.id
  cidr_block        = "10.0.0.0/24"
  availability_zone = "us-east-1a"
}

resource "aws_subnet" "b" {
  vpc_id            = aws_vpc.main.id
  cidr_block        = "10.0.1.0/24"
  availability_zone = "us-east-1b"
}

resource "aws_security_group" "main" { vpc_id = aws_vpc.main.id }

resource "aws_s3_bucket" "data" { bucket = "acme-data" }

resource "aws_iam_role" "service" {
  name = "example"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "ec2.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_cloudfront_distribution" "this" {
  enabled = true
  origin {
    origin_id   = "example"
    domain_name = aws_s3_bucket.data.bucket_regional_domain_name
  }
  default_cache_behavior {
    target_origin_id       = "example"
    allowed_methods        = ["GET", "HEAD"]
    cached_methods         = ["GET", "HEAD"]
    viewer_protocol_policy = "https-only"
    cache_policy_id        = "4135ea2d-6df8-44a3-9df3-4b5a84be39ad"
    trusted_key_groups     = ["signers"]
  }
  restrictions {
    geo_restriction { restriction_type = "none" }
  }
  viewer_certificate { cloudfront_default_certificate = true }
}

resource "aws_msk_cluster" "this" {
  cluster_name           = "example"
  kafka_version          = "3.6.0"
  number_of_broker_nodes = 2
  broker_node_group_info {
    instance_type   = "kafka.m5.large"
    client_subnets  = [aws_subnet.a.id, aws_subnet.b.id]
    security_groups = [aws_security_group.main.id]
  }
}

resource "aws_sagemaker_domain" "this" {
  domain_name             = "example"
  auth_mode               = "IAM"
  app_network_access_type = "VpcOnly"
  vpc_id                  = aws_vpc.main.id
  subnet_ids              = [aws_subnet.a.id]
  default_user_settings {
    execution_role  = aws_iam_role.service.arn
    security_groups = [aws_security_group.main.id]
  }
}

resource "aws_sagemaker_model" "this" {
  name               = "example"
  execution_role_arn = aws_iam_role.service.arn
  primary_container { image = "763104351884.dkr.ecr.us-east-1.amazonaws.com/pytorch-inference:2" }
}

resource "aws_opensearch_domain" "this" {
  domain_name = "example"
  cluster_config { instance_count = 1 }
  encrypt_at_rest { enabled = true }
  vpc_options {
    subnet_ids         = [aws_subnet.a.id]
    security_group_ids = [aws_security_group.main.id]
  }
}

resource "aws_batch_compute_environment" "this" {
  type = "MANAGED"
  compute_resources {
    type               = "EC2"
    instance_type      = ["g6e"]
    max_vcpus          = 4
    subnets            = [aws_subnet.a.id]
    security_group_ids = [aws_security_group.main.id]
  }
}

resource "aws_launch_template" "this" {
  image_id               = "ami-0abcdef1234567890"
  vpc_security_group_ids = [aws_security_group.main.id]
}

resource "aws_autoscaling_group" "this" {
  min_size            = 0
  max_size            = 2
  vpc_zone_identifier = [aws_subnet.a.id]
  mixed_instances_policy {
    launch_template {
      launch_template_specification { launch_template_id = aws_launch_template.this.id }
    }
  }
}

resource "aws_eks_cluster" "this" {
  name     = "example"
  role_arn = aws_iam_role.service.arn
  vpc_config {
    subnet_ids              = [aws_subnet.a.id, aws_subnet.b.id]
    endpoint_public_access  = false
    endpoint_private_access = true
  }
  access_config { authentication_mode = "API" }
  kubernetes_network_config { ip_family = "ipv4" }
}

resource "aws_apprunner_service" "this" {
  service_name = "example"
  source_configuration {
    image_repository {
      image_identifier      = "public.ecr.aws/a/b:1"
      image_repository_type = "ECR_PUBLIC"
    }
  }
  network_configuration {
    ingress_configuration { is_publicly_accessible = false }
  }
}

resource "aws_kinesis_firehose_delivery_stream" "this" {
  name        = "example"
  destination = "http_endpoint"
  http_endpoint_configuration {
    url      = "https://intake.vendor.example"
    role_arn = aws_iam_role.service.arn
    s3_configuration {
      role_arn   = aws_iam_role.service.arn
      bucket_arn = aws_s3_bucket.data.arn
    }
  }
}
