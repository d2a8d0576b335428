"""Typed Pulumi components for the layout. They know nothing of the sandbox, and suit any Pulumi program."""
