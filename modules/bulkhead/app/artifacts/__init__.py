"""Publish, promote and trace images and files."""

from bulkhead.app.artifacts.api import ArtifactsApi

__all__ = ["ArtifactsApi"]
