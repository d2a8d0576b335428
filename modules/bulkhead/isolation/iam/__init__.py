"""Decide IAM requests as AWS does, and search for any request that would be allowed.

The evaluator decides one request, by the policy evaluation logic of the IAM User Guide. `policies` parses documents,
`patterns`, `conditions` and `principals` match the parts of a statement, and `evaluation` combines the statements of
every kind of policy. Besides allow and deny it has a third answer, unknown, for when the result depends on something
that is not given.

`bulkhead can` puts a person's question to the evaluator. The question comes from `estate_query` or `request_file`.
`context` fills in the condition keys that AWS would add, and `wildcards` handles a resource with a `*` in it.

`bulkhead verify` has a harder question: is there any request at all that this caller could get through? `search`
answers it by reducing the endless possible requests to one of each kind that the policies can tell apart. `callers`,
`search_spaces` and `choices` supply who may call, what they may ask for, and which condition values they can pick.
`escalation` finds how one identity leads to another. `extent` then says exactly what was found, as `permissions`.
"""
