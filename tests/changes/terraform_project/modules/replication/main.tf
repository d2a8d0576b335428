variable "account_id" {
  type = string
}

module "weights" {
  source = "../bucket"
  name   = "acme-weights"
}

module "role" {
  source  = "../service_role"
  service = "s3"
}

resource "aws_s3_bucket_versioning" "this" {
  bucket = module.weights.id

  versioning_configuration {
    status = "Enabled"
  }
}

resource "aws_s3_bucket_replication_configuration" "this" {
  depends_on = [aws_s3_bucket_versioning.this]
  bucket     = module.weights.id
  role       = module.role.arn

  rule {
    status = "Enabled"

    destination {
      bucket  = "arn:aws:s3:::vendor-intake"
      account = var.account_id

      access_control_translation {
        owner = "Destination"
      }
    }
  }
}
