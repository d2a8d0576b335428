# Each way to write a reference that a first plan keeps or loses. tools/record_terraform.py makes plan.json from this.

variable "other_account" { default = "111111111111" }
variable "nothing" { default = null }
variable "password" {
  default   = "correct-horse-battery"
  sensitive = true
}

provider "aws" {
  region              = "us-east-1"
  allowed_account_ids = ["222222222222"]
  default_tags { tags = { cost_centre = "research" } }
}

provider "aws" {
  alias  = "other"
  region = "eu-west-1"
  assume_role { role_arn = "arn:aws:iam::${var.other_account}:role/deploy" }
}

locals { vpc_id = aws_vpc.main.id }

resource "aws_vpc" "main" { cidr_block = "10.2.0.0/16" }
resource "aws_internet_gateway" "main" { vpc_id = aws_vpc.main.id }
resource "aws_vpc" "other" {
  provider   = aws.other
  cidr_block = "10.1.0.0/16"
}

resource "aws_subnet" "pair" {
  count             = 2
  vpc_id            = aws_vpc.main.id
  cidr_block        = "10.2.${count.index}.0/24"
  availability_zone = var.nothing
}

resource "aws_subnet" "by_local" {
  vpc_id     = local.vpc_id
  cidr_block = "10.2.9.0/24"
}

resource "aws_vpc_peering_connection" "across" {
  vpc_id        = aws_vpc.main.id
  peer_vpc_id   = aws_vpc.other.id
  peer_owner_id = var.other_account
  peer_region   = "eu-west-1"
}

resource "aws_route_table" "inline" {
  vpc_id = aws_vpc.main.id
  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.main.id
  }
  route {
    cidr_block                = "10.1.0.0/16"
    vpc_peering_connection_id = aws_vpc_peering_connection.across.id
  }
}

resource "aws_route_table" "dynamic" {
  vpc_id = aws_vpc.main.id
  dynamic "route" {
    for_each = ["0.0.0.0/0"]
    content {
      cidr_block = route.value
      gateway_id = aws_internet_gateway.main.id
    }
  }
}

resource "aws_route_table" "pair" {
  count  = 2
  vpc_id = aws_vpc.main.id
}

resource "aws_route_table_association" "crossed" {
  count          = 2
  subnet_id      = aws_subnet.pair[count.index].id
  route_table_id = aws_route_table.pair[1 - count.index].id
}

resource "aws_route_table_association" "literal" {
  subnet_id      = aws_subnet.pair[1].id
  route_table_id = aws_route_table.inline.id
}

resource "aws_security_group" "web" { vpc_id = aws_vpc.main.id }

resource "aws_security_group" "database" {
  vpc_id = aws_vpc.main.id
  ingress {
    from_port       = 5432
    to_port         = 5432
    protocol        = "tcp"
    security_groups = [aws_security_group.web.id]
  }
}

resource "aws_security_group" "unknown_rules" {
  vpc_id = aws_vpc.main.id
  dynamic "ingress" {
    for_each = split(",", aws_vpc.main.ipv6_cidr_block)
    content {
      from_port   = 22
      to_port     = 22
      protocol    = "tcp"
      cidr_blocks = ["0.0.0.0/0"]
    }
  }
}

resource "aws_instance" "web" {
  ami                    = "ami-0123456789abcdef0"
  instance_type          = "t3.micro"
  subnet_id              = aws_subnet.pair[0].id
  vpc_security_group_ids = [aws_security_group.web.id, aws_security_group.database.id]
  root_block_device { encrypted = true }
}

resource "aws_db_subnet_group" "splat" { subnet_ids = aws_subnet.pair[*].id }

resource "aws_iam_role" "reader" {
  name = "reader"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role" "hidden_literal" {
  assume_role_policy  = aws_iam_role.reader.assume_role_policy
  managed_policy_arns = [aws_iam_policy.read.arn, "arn:aws:iam::aws:policy/AdministratorAccess"]
}

resource "aws_iam_role" "unknown_policies" {
  assume_role_policy = aws_iam_role.reader.assume_role_policy
  dynamic "inline_policy" {
    for_each = split(",", aws_vpc.main.id)
    content {
      name   = "everything"
      policy = jsonencode({ Statement = [{ Effect = "Allow", Action = "*", Resource = "*" }] })
    }
  }
}

resource "aws_iam_policy" "read" {
  policy = jsonencode({ Statement = [{ Effect = "Allow", Action = "s3:GetObject", Resource = aws_s3_bucket.data.arn }] })
}

resource "aws_s3_bucket" "data" { bucket = "research-data" }

data "aws_iam_policy_document" "share" {
  statement {
    actions   = ["s3:GetObject", "s3:ListBucket"]
    resources = [aws_s3_bucket.data.arn, "${aws_s3_bucket.data.arn}/*"]
    principals {
      type        = "AWS"
      identifiers = ["arn:aws:iam::${var.other_account}:root", aws_iam_role.reader.arn]
    }
  }
  statement {
    effect    = "Deny"
    actions   = ["s3:*"]
    resources = ["${aws_s3_bucket.data.arn}/*"]
    principals {
      type        = "*"
      identifiers = ["*"]
    }
    condition {
      test     = "Bool"
      variable = "aws:SecureTransport"
      values   = ["false"]
    }
  }
}

resource "aws_s3_bucket_policy" "share" {
  bucket = aws_s3_bucket.data.id
  policy = data.aws_iam_policy_document.share.json
}

resource "aws_sqs_queue" "encoded" {
  policy = jsonencode({
    Statement = [{ Effect = "Allow", Action = "sqs:*", Principal = "*", Resource = aws_s3_bucket.data.arn }]
  })
}

resource "aws_sqs_queue" "plain" { policy = var.nothing }

resource "aws_ssm_parameter" "password" {
  name        = "password"
  type        = "SecureString"
  value       = "staple-in-the-code"
  description = "It is ${var.password}."
}

resource "terraform_data" "script" {
  provisioner "local-exec" { command = "echo hello" }
}

module "network" {
  source   = "./network"
  for_each = { left = "10.3.0.0/16", right = "10.4.0.0/16" }
  range    = each.value
}

module "literal" {
  source = "./consumer"
  vpc_id = module.network["right"].vpc_id
}

module "crossed" {
  source   = "./consumer"
  for_each = { left = "right", right = "left" }
  vpc_id   = module.network[each.value].vpc_id
}

module "elsewhere" {
  source    = "./network"
  range     = "10.5.0.0/16"
  providers = { aws = aws.other }
}
