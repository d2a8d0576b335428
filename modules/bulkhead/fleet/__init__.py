"""The GPU hosts: which there are, how healthy they are, and rollouts that change them a few at a time."""
