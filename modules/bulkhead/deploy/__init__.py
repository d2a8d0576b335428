"""The code that applies the stacks with the Pulumi engine, in order and side by side."""
