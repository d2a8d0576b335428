"""Read the plans and states of anyone's Pulumi or Terraform, as the planned resources that a lab's program gives."""
