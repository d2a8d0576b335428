"""The pytest plugin. pytest loads `plugin` by its entry point, and `sandbox` has the type of `bulkhead_sandbox`."""
