"""Decide which packets can get from where to where.

Trying sample packets could miss the one port that is open, so this package follows whole sets of packets at once. A set
is a union of boxes, and a box is a range in each of five fields: destination, source, protocol, port and source port.
Every network ACL and security group is such a set too, so filtering is intersection, and the answer is exact.

The modules build on each other in this order:

1. `packets` is the algebra of those sets.
2. `hops` turns each thing that a packet meets into the set that it lets through.
3. `routing` finds the chain of hops to each range of destinations.
4. `relays` models what rewrites packets: NAT gateways, load balancers and PrivateLink.
5. `walk` sends a set along those chains and its replies back, and yields `outcomes`.
6. `journey` explains an outcome with one example packet, and `reach` answers one user's question.
"""
