"""The services of which nothing is modelled, in groups. Each type is harmless, or says what it can grant.

To model one of these types, move its service's rows to a module of its own in the package above.
"""
