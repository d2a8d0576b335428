# Two tenants, whose links a first plan cannot show. change.json is from: tools/record_terraform.py FOLDER fixed=true

terraform {
  backend "s3" {
    bucket = "the-projects-own-state"
    key    = "state"
    region = "us-east-1"
  }
}

variable "fixed" {
  type    = bool
  default = false
}

locals { accounts = { a = "111111111111", b = "222222222222" } }

provider "aws" {
  region              = "us-east-1"
  allowed_account_ids = ["222222222222"]
  profile             = "the-users-own"
}

provider "aws" {
  alias  = "a"
  region = "us-east-1"
  assume_role { role_arn = "arn:aws:iam::${local.accounts.a}:role/deploy" }
}

module "a" {
  source    = "../modules/network"
  range     = "10.1.0.0/16"
  providers = { aws = aws.a }
}

module "b" {
  source = "../modules/network"
  range  = "10.2.0.0/16"
}

resource "aws_vpc_peering_connection" "across" {
  vpc_id        = module.b.vpc_id
  peer_vpc_id   = module.a.vpc_id
  peer_owner_id = local.accounts.a
}

resource "aws_vpc_peering_connection_accepter" "across" {
  provider                  = aws.a
  vpc_peering_connection_id = aws_vpc_peering_connection.across.id
  auto_accept               = true
}

resource "aws_route" "across" {
  count                     = var.fixed ? 0 : 1
  route_table_id            = module.b.route_table_id
  destination_cidr_block    = "10.1.0.0/16"
  vpc_peering_connection_id = aws_vpc_peering_connection_accepter.across.id
}

resource "aws_s3_bucket" "data" { bucket = "research-data" }

resource "aws_s3_bucket" "scratch" { bucket = var.fixed ? "scratch-renamed" : "scratch" }

resource "aws_s3_bucket_policy" "data" {
  bucket = aws_s3_bucket.data.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "s3:GetObject"
      Principal = { AWS = "arn:aws:iam::${var.fixed ? local.accounts.b : local.accounts.a}:root" }
      Resource  = "${aws_s3_bucket.data.arn}/*"
    }]
  })
}

resource "aws_ssm_parameter" "password" {
  name  = "password"
  type  = "SecureString"
  value = var.fixed ? "the-new-password" : "the-old-password"
}
