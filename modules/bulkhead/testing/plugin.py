"""The options, fixtures and hooks that pytest loads."""
