"""Decide who can reach what, from policies and rules alone. It knows neither the components nor Pulumi."""
