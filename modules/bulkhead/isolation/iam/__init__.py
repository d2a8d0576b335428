"""AWS's policy evaluation logic, as the IAM User Guide describes it."""
