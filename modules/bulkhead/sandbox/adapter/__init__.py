"""A `pulumi-resource-aws` that forwards Pulumi's provider calls to the real terraform-provider-aws.

The official plugin wraps the same program, but no package registry has it. Nothing here knows any one
resource: shapes come from the provider's schema, and names from the pulumi-aws SDK.
"""
