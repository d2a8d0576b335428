"""The checker, which decides who can reach what from an estate's own rules and policies.

It does not trust the code that built the estate, and imports neither the components nor Pulumi. From the lab file it
takes only who owns what, and which flows are approved (`ownership`). Whatever it cannot decide is reported as unknown,
and never assumed to be safe.

There are two engines, and a set of checks that use them:

- `network` follows sets of packets through route tables, network ACLs, security groups and gateways.
- `iam` evaluates a request as AWS would, and searches for any request that a caller could get through.
- `checks` asks those engines the questions that define isolation, and yields findings.

Start reading at `verify.verify`, which runs every check and returns one report.
"""
