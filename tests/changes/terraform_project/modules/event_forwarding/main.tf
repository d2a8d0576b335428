variable "account_id" {
  type = string
}

module "role" {
  source  = "../service_role"
  service = "events"
}

resource "aws_cloudwatch_event_rule" "this" {
  name          = "jobs"
  event_pattern = jsonencode({ source = ["aws.sagemaker"] })
}

resource "aws_cloudwatch_event_target" "this" {
  rule     = aws_cloudwatch_event_rule.this.name
  arn      = "arn:aws:events:us-east-1:${var.account_id}:event-bus/default"
  role_arn = module.role.arn
}
