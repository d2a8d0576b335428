"""All that Bulkhead knows of each AWS service, one module for each, as plain data and functions.

A module ends in a `SERVICE`, which says of each of the provider's resource types whether it is modelled, harmless or
unmodelled, and how the service is read from a live account. `table` joins the modules into one table, and `base` has
the words that they are written in. `efs` is a short example.
"""
