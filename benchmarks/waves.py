"""Time the wave planner at 1,000 hosts and at 10,000.

usage: python benchmarks/waves.py
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial

from bulkhead.fleet import waves
from bulkhead.spec.values import Share

TARGET = 13  # Ten times the hosts should take about ten times as long.
SHAPES: dict[str, tuple[Callable[[int], int], Callable[[int], int], Share]] = {
    "125 tenants, 3 zones, 25%": (lambda _: 125, lambda _: 3, Share(25, percent=True)),
    "125 tenants, 3 zones, 1 host": (lambda _: 125, lambda _: 3, Share(1)),
    "a tenant for each 8 hosts, 3 zones, 1 host": (lambda hosts: hosts // 8, lambda _: 3, Share(1)),
    "1 tenant, a zone for each 20 hosts, 2 hosts": (lambda _: 1, lambda hosts: hosts // 20, Share(2)),
}


def plan(fleet: list[waves.WaveHost], bound: Share) -> None:
    down = {host.name for host in fleet[::97]}
    planned = waves.plan(fleet, {host.name for host in fleet}, down, waves.limits(fleet, bound, bound))
    if sum(len(wave.hosts) for wave in planned) != len(fleet):
        sys.exit("the plan leaves hosts out")


def seconds(hosts: int, tenants: int, zones: int, bound: Share) -> float:
    """Return the best of nine times for planning a fleet of this shape."""
    fleet = [waves.WaveHost(f"h{n}", f"t{n % tenants}", f"z{n // tenants % zones}", f"k{n % 4}") for n in range(hosts)]
    return min(timeit.repeat(partial(plan, fleet, bound), number=1, repeat=9))


if __name__ == "__main__":
    ratios = []
    for shape, (tenants, zones, bound) in SHAPES.items():
        small, large = (seconds(hosts, tenants(hosts), zones(hosts), bound) for hosts in (1_000, 10_000))
        ratios.append(large / small)
        print(f"{shape}: {small * 1000:.1f} ms, {large * 1000:.1f} ms, {ratios[-1]:.1f} times")
    sys.exit(max(ratios) > TARGET)
