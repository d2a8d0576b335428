data "aws_caller_identity" "current" {}

module "uploads" {
  source = "../bucket"
  name   = "acme-uploads"
}

module "role" {
  source  = "../service_role"
  service = "lambda"
}

resource "aws_lambda_function" "this" {
  function_name = "resize"
  package_type  = "Image"
  image_uri     = "700000000000.dkr.ecr.us-east-1.amazonaws.com/resize:1"
  role          = module.role.arn
}

resource "aws_lambda_permission" "this" {
  function_name  = aws_lambda_function.this.arn
  action         = "lambda:InvokeFunction"
  principal      = "s3.amazonaws.com"
  source_arn     = module.uploads.arn
  source_account = data.aws_caller_identity.current.account_id
}

resource "aws_s3_bucket_notification" "this" {
  depends_on = [aws_lambda_permission.this]
  bucket     = module.uploads.id

  lambda_function {
    lambda_function_arn = aws_lambda_function.this.arn
    events              = ["s3:ObjectCreated:*"]
  }
}
