variable "account_id" {
  type = string
}

resource "aws_ebs_snapshot" "this" {
  volume_id = "vol-049df61146c4d7901"
}

resource "aws_snapshot_create_volume_permission" "this" {
  snapshot_id = aws_ebs_snapshot.this.id
  account_id  = var.account_id
}
