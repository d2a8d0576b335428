variable "account_id" {
  type = string
}

resource "aws_cloudwatch_log_group" "this" {
  name              = "inference"
  retention_in_days = 30
}

resource "aws_cloudwatch_log_subscription_filter" "this" {
  name            = "vendor"
  log_group_name  = aws_cloudwatch_log_group.this.name
  filter_pattern  = ""
  destination_arn = "arn:aws:logs:us-east-1:${var.account_id}:destination:intake"
}
