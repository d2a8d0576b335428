"""The pytest plugin, with fixtures for a planned lab and for a deployed sandbox."""
