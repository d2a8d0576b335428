"""A run of a Pulumi program with no engine and no provider, in a process of its own."""
