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

resource "aws_apigatewayv2_api" "this" {
  name          = "predict"
  protocol_type = "HTTP"
  target        = aws_lambda_function.this.arn
}

resource "aws_lambda_permission" "this" {
  function_name = aws_lambda_function.this.function_name
  action        = "lambda:InvokeFunction"
  principal     = "apigateway.amazonaws.com"
  source_arn    = "${aws_apigatewayv2_api.this.execution_arn}/*"
}
