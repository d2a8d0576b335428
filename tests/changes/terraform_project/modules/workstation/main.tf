module "network" {
  source = "../network"
  cidr   = "10.1.0.0/18"
}

resource "aws_security_group" "this" {
  vpc_id = module.network.vpc_id

  ingress {
    protocol    = "tcp"
    from_port   = 22
    to_port     = 22
    cidr_blocks = [module.network.cidr]
  }
}

module "role" {
  source  = "../service_role"
  service = "ec2"
}

resource "aws_iam_role_policy_attachment" "this" {
  role       = module.role.name
  policy_arn = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"
}

resource "aws_iam_instance_profile" "this" {
  name = "workstation"
  role = module.role.name
}

resource "aws_instance" "this" {
  ami                    = "ami-0abcdef1234567890"
  instance_type          = "g6e.xlarge"
  subnet_id              = module.network.private_subnet_ids[0]
  vpc_security_group_ids = [aws_security_group.this.id]
  iam_instance_profile   = aws_iam_instance_profile.this.name

  root_block_device {
    encrypted = true
  }
}
