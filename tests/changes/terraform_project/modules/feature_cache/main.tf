module "network" {
  source = "../network"
  cidr   = "10.1.0.0/18"
}

resource "aws_security_group" "this" {
  vpc_id = module.network.vpc_id

  ingress {
    protocol    = "tcp"
    from_port   = 6379
    to_port     = 6379
    cidr_blocks = [module.network.cidr]
  }
}

resource "aws_elasticache_subnet_group" "this" {
  name       = "features"
  subnet_ids = module.network.private_subnet_ids
}

resource "aws_elasticache_replication_group" "this" {
  replication_group_id       = "features"
  description                = "Online features"
  engine                     = "valkey"
  node_type                  = "cache.r7g.large"
  at_rest_encryption_enabled = true
  subnet_group_name          = aws_elasticache_subnet_group.this.name
  security_group_ids         = [aws_security_group.this.id]
}
