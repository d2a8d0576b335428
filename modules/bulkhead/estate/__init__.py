"""The estate is everything that exists in a set of AWS accounts, as one typed model that the checker can reason about.

An estate is built in two steps. First, a reader produces `Responses`, which are AWS's describe and list responses as
plain dicts. There are three readers:

- `live` calls a running cloud, which may be AWS or the sandbox.
- `snapshot` loads responses that were saved as JSON files.
- `planned` works out what AWS would answer once a Pulumi program's resources exist.

Then `parse` turns the responses into the model: `network`, `access` and `dns`, joined in `model.Estate`. Because there
is only one parser, a preview of a change and a check of its deployment cannot disagree about what a resource means.

What is particular to one AWS service is in `bulkhead.services`, which the readers and the parser call.

Nothing is skipped in silence. Whatever cannot be read is a `Gap`, and a planned resource that cannot be judged is an
`UnjudgedResource`. Either makes the verdict unknown.
"""
