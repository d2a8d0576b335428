"""The process that answers as AWS: moto, our extensions to it, and its saved state."""
