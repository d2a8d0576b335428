"""The servers that answer in the sandbox's network while its hosts run."""
