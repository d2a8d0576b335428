"""The lab file, and the pure plans that follow from it: addresses, names, flows and quotas."""
