"""Work out what a change to a lab file or to its stacks would do, before it is made.

A change is a list of `operations` on resources, which can be found in two ways. `compare` needs no credentials: it
compares two plans, the older of which comes from git (`revisions`) or from Pulumi's state (`deployed`). `engine_steps`
reads the steps of Pulumi's own preview against the real cloud.

`review` then judges the change. It runs the isolation checker on the plans before and after to show who gains or loses
access, asks `harm` what the operations would destroy, and holds each resource to the `standards`.
"""
