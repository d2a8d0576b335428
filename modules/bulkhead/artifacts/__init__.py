"""Build an artifact once, promote the same bytes from stage to stage, and trace them to the hosts that run them."""
