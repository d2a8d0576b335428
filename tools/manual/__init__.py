"""The generators of the reference. Each reads one source of truth, and `pages` puts the results into the manual."""
