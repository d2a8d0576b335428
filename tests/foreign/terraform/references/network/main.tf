terraform {
  required_providers {
    aws = { source = "hashicorp/aws" }
  }
}

variable "range" {}

resource "aws_vpc" "this" {
  count      = 1
  cidr_block = var.range
}

resource "aws_internet_gateway" "this" {
  count  = 1
  vpc_id = aws_vpc.this[count.index].id
}

output "vpc_id" { value = aws_vpc.this[0].id }
