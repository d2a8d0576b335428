"""Find what has changed in the cloud without Pulumi's knowledge.

There are two kinds of drift. `managed` finds resources of Pulumi's that were edited or deleted, by refreshing a copy of
the state. `strays` finds routes, rules and policies that were added to those resources, which a refresh never sees
because they are in no state. Besides those, `leftovers` finds what still refers to a tenant that was removed.
"""
