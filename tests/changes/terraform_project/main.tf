# Each module is the twin of the Pulumi change of the same name, and is verified by itself.
# After an edit, record the plan again: tools/record_terraform.py tests/changes/terraform_project

locals {
  vision_prod = "700000000001"
  speech      = "700000000002"
  vendor      = "444455556666"
}

provider "aws" {
  region = "us-east-1"

  assume_role {
    role_arn = "arn:aws:iam::700000000000:role/deploy"
  }
}

provider "aws" {
  alias  = "vision_prod"
  region = "us-east-1"

  assume_role {
    role_arn = "arn:aws:iam::700000000001:role/deploy"
  }
}

provider "aws" {
  alias  = "speech"
  region = "us-east-1"

  assume_role {
    role_arn = "arn:aws:iam::700000000002:role/deploy"
  }
}

module "dataset_read_by_other_team" {
  source     = "./modules/dataset_share"
  account_id = local.speech
}

module "dataset_read_by_own_production" {
  source     = "./modules/dataset_share"
  account_id = local.vision_prod
}

module "model_cards_as_public_website" {
  source = "./modules/public_website"
}

module "checkpoint_bucket_hardened" {
  source = "./modules/checkpoints"
}

module "weights_replicated_to_vendor" {
  source     = "./modules/replication"
  account_id = local.vendor
}

module "snapshot_shared_with_vendor" {
  source     = "./modules/snapshot_share"
  account_id = local.vendor
}

module "daily_backups" {
  source = "./modules/backups"
}

module "backups_copied_to_other_team" {
  source  = "./modules/backups"
  copy_to = ["arn:aws:backup:us-east-1:${local.speech}:backup-vault:main"]
}

module "database_open_to_internet" {
  source = "./modules/public_database"
}

module "feature_cache" {
  source = "./modules/feature_cache"
}

module "table_queried_by_other_team" {
  source     = "./modules/table_share"
  account_id = local.speech
}

module "key_usable_by_organization" {
  source = "./modules/organization_key"
}

module "queue_open_to_everyone" {
  source = "./modules/open_queue"
}

module "topic_fanned_out_to_queue" {
  source = "./modules/fan_out"
}

module "events_forwarded_to_other_team" {
  source     = "./modules/event_forwarding"
  account_id = local.speech
}

module "events_forwarded_to_own_production" {
  source     = "./modules/event_forwarding"
  account_id = local.vision_prod
}

module "logs_streamed_to_vendor" {
  source     = "./modules/log_subscription"
  account_id = local.vendor
}

module "firehose_to_own_bucket" {
  source = "./modules/firehose"
}

module "role_for_monitoring_vendor" {
  source     = "./modules/vendor_role"
  account_id = local.vendor
}

module "github_role_for_one_branch" {
  source  = "./modules/github_role"
  subject = "repo:acme/vision:ref:refs/heads/main"
}

module "github_role_for_name_prefix" {
  source  = "./modules/github_role"
  subject = "repo:acme*"
}

module "images_pulled_by_other_team" {
  source     = "./modules/image_share"
  account_id = local.speech
}

module "notebook_in_private_subnet" {
  source = "./modules/notebook"
}

module "jupyter_on_elastic_ip" {
  source = "./modules/jupyter"
}

module "workstation_through_session_manager" {
  source = "./modules/workstation"
}

module "fargate_tasks_with_public_addresses" {
  source = "./modules/public_tasks"
}

module "cluster_with_default_endpoint" {
  source = "./modules/cluster"
}

module "gpu_node_group" {
  source     = "./modules/cluster"
  is_private = true
}

module "function_invoked_by_other_team" {
  source    = "./modules/function_share"
  principal = local.speech
}

module "function_invoked_by_any_api" {
  source    = "./modules/function_share"
  principal = "apigateway.amazonaws.com"
}

module "function_triggered_by_uploads" {
  source = "./modules/upload_trigger"
}

module "command_document_made_public" {
  source = "./modules/public_document"
}

module "http_api_by_quick_create" {
  source = "./modules/http_api"
}

module "function_url_with_iam" {
  source = "./modules/signed_function_url"
}

module "peering_with_other_team" {
  source     = "./modules/peering"
  providers  = { aws = aws, aws.client = aws.speech }
  account_id = local.speech
}

module "peering_with_own_production" {
  source     = "./modules/peering"
  providers  = { aws = aws, aws.client = aws.vision_prod }
  account_id = local.vision_prod
}

module "reserved_gpus_shared_with_other_team" {
  source     = "./modules/reservation_share"
  account_id = local.speech
}

module "reserved_gpus_shared_with_own_production" {
  source     = "./modules/reservation_share"
  account_id = local.vision_prod
}
