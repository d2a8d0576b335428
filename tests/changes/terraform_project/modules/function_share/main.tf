variable "principal" {
  type = string
}

module "role" {
  source  = "../service_role"
  service = "lambda"
}

resource "aws_lambda_function" "this" {
  function_name = "embed"
  package_type  = "Image"
  image_uri     = "700000000000.dkr.ecr.us-east-1.amazonaws.com/embed:1"
  role          = module.role.arn
}

resource "aws_lambda_permission" "this" {
  function_name = aws_lambda_function.this.function_name
  action        = "lambda:InvokeFunction"
  principal     = var.principal
}
