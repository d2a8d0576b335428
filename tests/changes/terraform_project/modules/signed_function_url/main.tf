module "role" {
  source  = "../service_role"
  service = "lambda"
}

resource "aws_lambda_function" "this" {
  function_name = "predict"
  package_type  = "Image"
  image_uri     = "700000000000.dkr.ecr.us-east-1.amazonaws.com/predict:1"
  role          = module.role.arn
}

resource "aws_lambda_function_url" "this" {
  function_name      = aws_lambda_function.this.function_name
  authorization_type = "AWS_IAM"
}
