"""The target for a lab with `target: aws`."""
