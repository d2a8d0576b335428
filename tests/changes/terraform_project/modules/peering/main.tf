terraform {
  required_providers {
    aws = { source = "hashicorp/aws", configuration_aliases = [aws.client] }
  }
}

variable "account_id" {
  type = string
}

module "network" {
  source = "../network"
  cidr   = "10.1.0.0/18"
}

module "client" {
  source    = "../network"
  providers = { aws = aws.client }
  cidr      = "10.2.0.0/18"
}

resource "aws_security_group" "this" {
  vpc_id = module.network.vpc_id

  ingress {
    protocol    = "tcp"
    from_port   = 6379
    to_port     = 6379
    cidr_blocks = [module.client.cidr]
  }
}

resource "aws_instance" "this" {
  ami                    = "ami-0abcdef1234567890"
  instance_type          = "g6e.xlarge"
  subnet_id              = module.network.private_subnet_ids[0]
  vpc_security_group_ids = [aws_security_group.this.id]

  root_block_device {
    encrypted = true
  }
}

resource "aws_vpc_peering_connection" "this" {
  vpc_id        = module.network.vpc_id
  peer_vpc_id   = module.client.vpc_id
  peer_owner_id = var.account_id
}

resource "aws_vpc_peering_connection_accepter" "this" {
  provider                  = aws.client
  vpc_peering_connection_id = aws_vpc_peering_connection.this.id
  auto_accept               = true
}

resource "aws_route" "to_client" {
  route_table_id            = module.network.private_route_table_id
  destination_cidr_block    = module.client.cidr
  vpc_peering_connection_id = aws_vpc_peering_connection.this.id
}

resource "aws_route" "to_server" {
  provider                  = aws.client
  route_table_id            = module.client.private_route_table_id
  destination_cidr_block    = module.network.cidr
  vpc_peering_connection_id = aws_vpc_peering_connection.this.id
}
