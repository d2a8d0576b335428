module "network" {
  source = "../network"
  cidr   = "10.1.0.0/18"
}

resource "aws_security_group" "this" {
  vpc_id = module.network.vpc_id

  ingress {
    protocol    = "tcp"
    from_port   = 443
    to_port     = 443
    cidr_blocks = [module.network.cidr]
  }
}

module "role" {
  source  = "../service_role"
  service = "sagemaker"
}

resource "aws_sagemaker_notebook_instance" "this" {
  name                   = "research"
  instance_type          = "ml.g5.xlarge"
  role_arn               = module.role.arn
  subnet_id              = module.network.private_subnet_ids[0]
  security_groups        = [aws_security_group.this.id]
  direct_internet_access = "Disabled"
}
