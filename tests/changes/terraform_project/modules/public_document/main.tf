resource "aws_ssm_document" "this" {
  name          = "driver"
  document_type = "Command"
  permissions   = { type = "Share", account_ids = "All" }
  content = jsonencode({
    schemaVersion = "2.2"
    mainSteps     = [{ action = "aws:runShellScript", name = "install", inputs = { runCommand = ["dnf install -y nvidia-open"] } }]
  })
}
