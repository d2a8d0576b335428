"""What the use cases that run the engine share: running stacks, the gate before a change, and the results."""
