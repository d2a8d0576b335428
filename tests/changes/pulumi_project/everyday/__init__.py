"""Everyday changes, written from AWS's documentation. They are model-labelled, and none was tried on AWS."""

from . import compute, databases, entrances, identity, machine_learning, messaging, networks, storage
from .labels import CHANGES

__all__ = [
    "CHANGES",
    "compute",
    "databases",
    "entrances",
    "identity",
    "machine_learning",
    "messaging",
    "networks",
    "storage",
]
