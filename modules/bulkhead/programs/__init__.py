"""The programs that Bulkhead fetches for itself."""
