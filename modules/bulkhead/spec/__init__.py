"""The lab file, and the plans that follow from it without any call to AWS.

`load` turns a file into a `model.Lab` in three steps: `document` parses the YAML and remembers each value's line,
`model` and `values` check each value alone, and `cross_checks` and `quotas` check the values together. Every problem is
reported with its line, its cause and a fix.

The plans are pure functions of a lab: `addresses` divides each VPC into subnets, `names` gives the names on AWS, and
`flows` and `acls` give the firewall rules. The Pulumi components build what these say.
"""
