"""The checks that `verify` runs. Each takes a `CheckContext`, and yields findings and the access that it has seen.

Some look for what must not be possible: `paths`, `exposure`, `access`, `zones` and `stages`. Some check that each layer
of defence holds alone, even while another still covers for it: `links`, `filters` and `guardrails`. Two check that what
is approved really works, so that an estate cannot pass by being broken: `flows` and `permissions`. And `coverage`
checks that there was enough to go on.
"""
