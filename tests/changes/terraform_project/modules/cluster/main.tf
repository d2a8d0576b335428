variable "is_private" {
  type    = bool
  default = false
}

module "network" {
  source = "../network"
  cidr   = "10.1.0.0/18"
}

module "cluster_role" {
  source  = "../service_role"
  service = "eks"
}

module "node_role" {
  source  = "../service_role"
  service = "ec2"
}

resource "aws_eks_cluster" "this" {
  name     = "training"
  role_arn = module.cluster_role.arn

  vpc_config {
    subnet_ids              = module.network.private_subnet_ids
    endpoint_private_access = var.is_private
    endpoint_public_access  = !var.is_private
  }
}

resource "aws_eks_node_group" "gpus" {
  cluster_name    = aws_eks_cluster.this.name
  node_group_name = "gpus"
  node_role_arn   = module.node_role.arn
  subnet_ids      = module.network.private_subnet_ids
  instance_types  = ["g6e.12xlarge"]

  scaling_config {
    min_size     = 0
    desired_size = 2
    max_size     = 8
  }
}
