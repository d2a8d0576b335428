variable "service" {
  type = string
}

resource "aws_iam_role" "this" {
  name = "${var.service}-service"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "${var.service}.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

output "arn" {
  value = aws_iam_role.this.arn
}

output "name" {
  value = aws_iam_role.this.name
}
