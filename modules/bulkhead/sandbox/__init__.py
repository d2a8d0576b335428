"""The stand-in for AWS. Nothing outside this package knows that there is one."""
