"""Time rollouts and drift checks beside stock ansible-playbook, on the same hosts, roles and batches.

usage: python benchmarks/fleet.py [--hosts 8 24] [--work first mitogen unchanged]    (as root)
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from bulkhead import folders
from bulkhead.spec import load
from up import bulkhead

FIRST_TARGET, UNCHANGED_TARGET = 2, 8
WORK = {
    "first": "a first rollout",
    "mitogen": "a first rollout with --mitogen",
    "unchanged": "drift, and a rollout that changes nothing",
}
ANSIBLE = folders.bundled() / "ansible"


def lab_text(hosts: int) -> str:
    bare = "cluster: false, database: false, load_balancer: false"
    tenants = (
        f"  - {{name: {name}, cidr: {cidr}, {bare}, gpu_hosts: {{count: {hosts // 2}, instance_type: {kind}}}}}\n"
        for name, cidr, kind in (("a", "10.10.0.0/16", "p5.48xlarge"), ("b", "10.20.0.0/16", "g6e.12xlarge"))
    )
    head = "version: 1\nname: bench\nplatform: {cidr: 10.0.0.0/16, shared_services: []}\n"
    return f"{head}fleet: {{max_unavailable: 50%, soak_seconds: 0}}\ntenants:\n{''.join(tenants)}"


def timed(action: Callable[[], object]) -> float:
    started = time.monotonic()
    action()
    return time.monotonic() - started


def fresh_hosts(home: Path) -> Path:
    """Replace the hosts with new ones, and return their inventory."""
    bulkhead("fleet", "down", "--yes", home=home)
    return Path(json.loads(bulkhead("fleet", "up", "--json", home=home))["inventory"])


def playbook(home: Path, inventory: Path, batches: list[int], *more: str) -> None:
    """Run site.yml with Ansible's own defaults: five forks, shared SSH connections and no pipelining."""
    (home / "stock.cfg").write_text(f"[defaults]\nroles_path = {ANSIBLE / 'roles'}\n")
    program = [str(Path(sys.executable).with_name("ansible-playbook")), str(ANSIBLE / "playbooks" / "site.yml")]
    done = subprocess.run(
        [*program, f"--inventory={inventory}", f"--extra-vars={json.dumps({'site_batches': batches})}", *more],
        env=os.environ | {"ANSIBLE_CONFIG": str(home / "stock.cfg")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode or ("--check" in more and re.search(r"changed=[1-9]", done.stdout)):
        sys.exit(done.stdout[-3000:] + done.stderr)


def stock_first_run(home: Path) -> float:
    """Configure new hosts with stock Ansible, in the batches that a rollout would use, and return the seconds."""
    inventory = json.loads(fresh_hosts(home).read_bytes())
    waves = [wave["hosts"] for wave in json.loads(bulkhead("fleet", "rollout", "--plan", "--json", home=home))["waves"]]
    in_order: dict[str, object] = {name: {} for wave in waves for name in wave}
    (ordered := home / "ordered.json").write_text(json.dumps({"all": {"hosts": in_order} | inventory["all"]}))
    return timed(partial(playbook, home, ordered, list(map(len, waves))))


def measure(home: Path, hosts: int, work: Collection[str]) -> bool:
    """Print a row for each piece of work, and return whether all met their targets."""

    def row(title: str, stock: float, target: int | None, *arguments: str) -> bool:
        seconds = timed(partial(bulkhead, "fleet", *arguments, home=home))
        print(
            f"| {hosts} | {title} | {stock:.1f} s | {seconds:.1f} s | {stock / seconds:.2f} | {target or ''} |",
            flush=True,
        )
        return stock / seconds >= (target or 0)

    (home / load.DEFAULT_NAME).write_text(lab_text(hosts))
    bulkhead("up", "--no-verify", "--no-refresh", home=home)
    met = []
    stock = stock_first_run(home) if {"first", "mitogen"} & set(work) else 0
    if "mitogen" in work:
        inventory = fresh_hosts(home)
        row("A first rollout, with Mitogen", stock, None, "rollout", "--mitogen")
    if "first" in work:
        inventory = fresh_hosts(home)
        met.append(row("A first rollout, without Mitogen", stock, FIRST_TARGET, "rollout", "--no-mitogen"))
    elif "mitogen" not in work:
        inventory = fresh_hosts(home)
        bulkhead("fleet", "rollout", home=home)
    if "unchanged" in work:
        # Check mode on all hosts at once is the fastest way for stock Ansible to learn that nothing would change.
        stock = timed(partial(playbook, home, inventory, [hosts], "--check", "--diff"))
        # With no soak, a rollout records no transcripts. The first check after it does.
        row("The full check, which records transcripts", stock, None, "drift", "--no-mitogen")
        met.append(row("Drift", stock, UNCHANGED_TARGET, "drift"))
        met.append(row("A rollout that changes nothing", stock, UNCHANGED_TARGET, "rollout"))
    return all(met)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--hosts", type=int, nargs="+", default=[8, 24], help="the sizes of fleet, which must be even")
    parser.add_argument("--work", choices=WORK, nargs="+", default=WORK, help="; ".join(map(": ".join, WORK.items())))
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, and one run of each.\n")
    print("| Hosts | Work | Stock | `fleet` | Speed-up | Target |\n| --- | --- | --- | --- | --- | --- |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        try:
            return all([measure(home, hosts, options.work) for hosts in options.hosts])  # noqa: C419 (run them all)
        finally:
            bulkhead("down", "--yes", home=home)


if __name__ == "__main__":
    sys.exit(not main())
