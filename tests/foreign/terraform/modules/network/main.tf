terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "range" {}

locals { vpc_id = aws_vpc.this.id }

resource "aws_vpc" "this" { cidr_block = var.range }

resource "aws_subnet" "this" {
  vpc_id     = local.vpc_id
  cidr_block = cidrsubnet(var.range, 8, 0)
}

resource "aws_route_table" "this" { vpc_id = local.vpc_id }

resource "aws_route_table_association" "this" {
  subnet_id      = aws_subnet.this.id
  route_table_id = aws_route_table.this.id
}

output "vpc_id" { value = local.vpc_id }
output "route_table_id" { value = aws_route_table.this.id }
