variable "copy_to" {
  type    = list(string)
  default = []
}

resource "aws_backup_vault" "this" {
  name = "main"
}

resource "aws_backup_plan" "this" {
  name = "daily"

  rule {
    rule_name         = "daily"
    target_vault_name = aws_backup_vault.this.name
    schedule          = "cron(0 5 * * ? *)"

    dynamic "copy_action" {
      for_each = var.copy_to

      content {
        destination_vault_arn = copy_action.value
      }
    }
  }
}

module "role" {
  source  = "../service_role"
  service = "backup"
}

resource "aws_backup_selection" "this" {
  name         = "all"
  plan_id      = aws_backup_plan.this.id
  iam_role_arn = module.role.arn
  resources    = ["*"]
}
