"""Where a lab is deployed: on AWS, or in a sandbox. This is the only package that imports `bulkhead.sandbox`."""
