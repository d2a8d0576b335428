"""Apply a copy of a Terraform project with OpenTofu, into a sandbox that lasts only as long as that takes."""
