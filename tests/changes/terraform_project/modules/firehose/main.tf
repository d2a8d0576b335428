module "predictions" {
  source = "../bucket"
  name   = "acme-predictions"
}

module "role" {
  source  = "../service_role"
  service = "firehose"
}

resource "aws_iam_role_policy" "this" {
  role = module.role.name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "s3:PutObject", Resource = "${module.predictions.arn}/*" }]
  })
}

resource "aws_kinesis_firehose_delivery_stream" "this" {
  name        = "predictions"
  destination = "extended_s3"

  extended_s3_configuration {
    role_arn   = module.role.arn
    bucket_arn = module.predictions.arn
  }
}
