"""The network that the sandbox's cloud describes, built in the Linux kernel.

It is translated rule for rule from what the cloud reports, and imports nothing from the checker, so each can test the
other. A *place* is anything that has a network namespace of its own: a network interface, a VPC's router, a gateway
endpoint or the internet. A place is named by the ID of what it stands for.
"""
