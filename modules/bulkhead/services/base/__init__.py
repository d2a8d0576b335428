"""The types and functions that the modules of the services are written with."""
