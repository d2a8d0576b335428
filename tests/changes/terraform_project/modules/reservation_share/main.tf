variable "account_id" {
  type = string
}

resource "aws_ec2_capacity_reservation" "this" {
  instance_type     = "p5.48xlarge"
  instance_platform = "Linux/UNIX"
  availability_zone = "us-east-1a"
  instance_count    = 4
}

resource "aws_ram_resource_share" "this" {
  name = "shared"
}

resource "aws_ram_resource_association" "this" {
  resource_share_arn = aws_ram_resource_share.this.arn
  resource_arn       = aws_ec2_capacity_reservation.this.arn
}

resource "aws_ram_principal_association" "this" {
  resource_share_arn = aws_ram_resource_share.this.arn
  principal          = var.account_id
}
