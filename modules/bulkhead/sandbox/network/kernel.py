"""The namespaces, links, routes and firewalls that the kernel holds for a network."""

from collections import defaultdict
from collections.abc import Iterable

from bulkhead.sandbox.network.namespaces import NetworkNamespace
from bulkhead.sandbox.network.plan import Link, NamespacePlan, NetworkPlan

# With ARP off, a frame goes to its sender's own hardware address. So every link has the same one at both ends.
_HARDWARE_ADDRESS = "address 02:00:00:00:00:01"
_TABLE = "table ip bulkhead"


class KernelNetwork:
    """A network in the kernel. A new plan changes only what differs, so other connections stay open."""

    def __init__(self) -> None:
        self.namespaces: dict[str, NetworkNamespace] = {}
        self._wanted, self._actual = NetworkPlan(), NetworkPlan()
        self._links_down: dict[str, set[str]] = defaultdict(set)  # These links of each place are not up yet.

    def apply(self, plan: NetworkPlan) -> None:
        """Make the kernel match the plan. After a failure, the next call finishes what this one began."""
        self._wanted = plan
        self._remove_links(self._actual.links - plan.links)
        for place in self._actual.places.keys() - plan.places.keys():
            self._remove_place(place)
        for place, wanted in plan.places.items():
            if place not in self.namespaces:
                self.namespaces[place] = NetworkNamespace.create(forwards=wanted.forwards)
                self._actual.places[place] = NamespacePlan()
            self._load_firewall(place, wanted.firewall)  # The rules must be in force before a link carries packets.
        self._add_links(plan.links - self._actual.links)
        for place, wanted in plan.places.items():
            self._apply_settings(place, wanted.settings)

    def renew(self, place: str) -> None:
        """Give a place a new network stack, as a reboot does."""
        self._remove_links({link for link in self._actual.links if place in link.ends})
        self._remove_place(place)
        self.apply(self._wanted)

    def close(self) -> None:
        for place in list(self.namespaces):
            self._remove_place(place)
        self._actual.links.clear()

    def _remove_place(self, place: str) -> None:
        self.namespaces.pop(place).close()
        del self._actual.places[place]

    def _load_firewall(self, place: str, firewall: str) -> None:
        if firewall != (actual := self._actual.places[place]).firewall:
            self.namespaces[place].run(["nft", "-f", "-"], f"{_TABLE}\ndelete {_TABLE}\n{_TABLE} {{\n{firewall}\n}}\n")
            actual.firewall = firewall

    def _remove_links(self, links: set[Link]) -> None:
        for place, own_links in _by_near_place(links).items():
            # A host may have deleted its link already.
            self._run_ip(place, (f"link delete {link.name}" for link in own_links), check=False)
        for place, name in (end for link in links for end in link.ends.items()):
            actual = self._actual.places[place]
            self._links_down[place].discard(name)
            # The kernel deletes a link's addresses and routes with it.
            actual.settings = [setting for setting in actual.settings if f"dev {name}" not in setting]
        self._actual.links -= links

    def _add_links(self, links: set[Link]) -> None:
        for place, own_links in _by_near_place(links).items():
            self._run_ip(place, map(self._add_link_command, own_links))
        for place, name in (end for link in links for end in link.ends.items()):
            self._links_down[place].add(name)
        self._actual.links |= links

    def _add_link_command(self, link: Link) -> str:
        peer = f"name {link.far_name} {_HARDWARE_ADDRESS} netns {self.namespaces[link.far].path}"
        return f"link add {link.name} {_HARDWARE_ADDRESS} type veth peer {peer}"

    def _apply_settings(self, place: str, settings: list[str]) -> None:
        """Add the new settings before deleting the old, so that no packet takes a wider route in between."""
        actual = self._actual.places[place]
        old = set(actual.settings)
        commands = [f"link set {name} arp off up" for name in self._links_down[place]]
        commands += [] if old else ["link set lo up"]
        commands += [_command("replace", setting) for setting in dict.fromkeys(settings) if setting not in old]
        self._run_ip(place, commands)
        # Deleting a setting fails if it has just been replaced.
        self._run_ip(place, (_command("delete", setting) for setting in old - set(settings)), check=False)
        actual.settings = list(settings)
        del self._links_down[place]

    def _run_ip(self, place: str, commands: Iterable[str], *, check: bool = True) -> None:
        if batch := "".join(f"{command}\n" for command in commands):
            self.namespaces[place].run(["ip", "-4", "-force", "-batch", "-"], batch, check=check)


def _by_near_place(links: Iterable[Link]) -> dict[str, list[Link]]:
    grouped = defaultdict(list)
    for link in sorted(links):
        grouped[link.near].append(link)
    return grouped


def _command(verb: str, setting: str) -> str:
    """Return the command for `ip` that replaces or deletes a setting. `ip rule` cannot replace, so a rule is added."""
    kind, _, rest = setting.partition(" ")
    return f"{kind} {'add' if (kind, verb) == ('rule', 'replace') else verb} {rest}"
