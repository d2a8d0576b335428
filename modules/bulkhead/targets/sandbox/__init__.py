"""The target for a lab with `target: sandbox`."""
