"""Decide which findings the waivers cover. A waiver covers what was agreed, or less, and nothing wider.

All that was agreed is in the subject, which is copied from the finding. A subject takes one of these forms:

- For access, it is a heading and then each permission, joined by "; ". A `*` in a permission is that of the policy.
- For traffic, it ends in the ports, and then in the source ranges if those are limited.
- For a resource that was not judged, it ends in `@` and a digest, for which no wildcard can stand in.
- Any other is plain text.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

from bulkhead.estate.ranges import INTERNET, IPV4, IPV6, Ranges, format_span, prefixes
from bulkhead.isolation.findings import Finding, WaivedFinding
from bulkhead.isolation.iam import permissions
from bulkhead.isolation.iam.patterns import like
from bulkhead.isolation.iam.permissions import Permission
from bulkhead.spec.model import Waiver
from bulkhead.spec.model.approvals import LONGEST_SUBJECT
from bulkhead.spec.verification import Rule

_SEPARATOR, _WITHIN = "; ", " within "
_LONGEST_HEADING = 400
_DIGEST = re.compile(r"@[0-9a-f]{16}$")
_SERVICE = r"(?:(?:tcp|udp)(?:/\d{1,5}(?:-\d{1,5})?)?|icmp(?:v6)?|protocol [\d-]+|every other protocol|all traffic)"
_TRAFFIC = re.compile(rf"(.*?)(?: ({_SERVICE}(?:, {_SERVICE})*))?(?:{_WITHIN}(\S+))?", re.DOTALL)
_TRAFFIC_RULES = (Rule.TENANT_PATH, Rule.UNAPPROVED_FLOW, Rule.INTERNET_EXPOSURE, Rule.OPEN_ACL, Rule.OPEN_GROUP)


def plain_subject(text: str, longest: int = LONGEST_SUBJECT) -> str:
    """Return a subject that covers only itself in a waiver: it has no wildcard, and is not too long."""
    text = text.replace("*", "%2A").replace("?", "%3F")
    return text if len(text) <= longest else f"{text[: longest - 17]}{_digest(text)}"


def access_subject(heading: str, agreed: Sequence[Permission], abbreviated: Sequence[Permission]) -> str:
    """Return the subject of a finding about access. `abbreviated` is the same access, in fewer words.

    If that is too long for a waiver, a digest stands for it, and then covers only exactly that access.
    """
    heading = plain_subject(heading.replace(";", "%3B"), _LONGEST_HEADING)
    subject = _SEPARATOR.join([heading, *map(str, _relative(heading, abbreviated))])
    if len(subject) > LONGEST_SUBJECT:
        return f"{heading}{_SEPARATOR}permissions{_digest(repr(list(map(str, agreed))))}"
    return subject


def within(sources: Ranges) -> str:
    """Return the end of a subject that names the sources of some traffic, or nothing if it is the whole internet."""
    return _WITHIN + ",".join(_blocks(sources)) if _are_limited(sources) else ""


def from_ranges(sources: Ranges) -> tuple[Permission, ...]:
    """Return the permissions of a grant whose traffic comes from these sources, or none for the whole internet."""
    if not _are_limited(sources):
        return ()
    limits = (permissions.clause("source", "IpAddress", [block]) for block in _blocks(sources))
    return tuple(sorted(Permission("*", ("connect",), "", conditions=(limit,)) for limit in limits))


def _are_limited(sources: Ranges) -> bool:
    """Return whether the sources leave out some of the internet, in each family of addresses."""
    return bool(sources) and all((INTERNET & Ranges((family,))) - sources for family in (IPV4, IPV6))


def _blocks(ranges: Ranges) -> list[str]:
    return [format_span(block) for span in ranges for block in prefixes(span)]


def _digest(text: str) -> str:
    return f"@{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def _relative(heading: str, agreed: Iterable[Permission]) -> list[Permission]:
    """Return the permissions without the name of the resource, where that only repeats the heading."""
    return [
        replace(permission, resource="") if heading.endswith(f" {permission.resource}") else permission
        for permission in agreed
    ]


def _heading(subject: str) -> str:
    return subject.partition(_SEPARATOR)[0]


def _stated(waiver: Waiver) -> list[Permission]:
    return list(filter(None, map(permissions.parse, waiver.subject.split(_SEPARATOR)[1:])))


class Waivers:
    """The waivers of a lab or an owners file, as of one day."""

    def __init__(self, waivers: Iterable[Waiver], today: date) -> None:
        self._all, self._today = list(waivers), today
        self._current: dict[Rule, list[Waiver]] = defaultdict(list)
        for waiver in self._all:
            if waiver.expires >= today:
                self._current[waiver.rule].append(waiver)

    def apply(self, findings: Iterable[Finding]) -> tuple[list[Finding], list[WaivedFinding]]:
        """Return the findings that stand, and those that are waived.

        One that stands although a waiver names it gets a replacement for that waiver.
        """
        standing, waived = [], []
        for finding in findings:
            naming = [waiver for waiver in self._current[finding.rule] if _names(waiver, finding)]
            if covering := _covering(naming, finding):
                waived.append(WaivedFinding(**vars(finding), reason=covering.reason, expires=covering.expires))
            else:
                standing.append(replace(finding, replacement=_replacement(naming[0], finding)) if naming else finding)
        return standing, waived

    def expired(self) -> Iterator[str]:
        """Yield a note for each waiver that has run out."""
        for waiver in (waiver for waiver in self._all if waiver.expires < self._today):
            yield f"The waiver of {waiver.rule} for {waiver.subject!r} ran out on {waiver.expires}."

    def idle(self, findings: Sequence[Finding], checked: Iterable[Rule]) -> Iterator[str]:
        """Yield a note for each current waiver of the `checked` rules that covers none of the findings."""
        for waiver in (waiver for rule in checked for waiver in self._current[rule]):
            start = f"The waiver of {waiver.rule} for {waiver.subject!r}"
            named = [finding for finding in findings if finding.rule is waiver.rule and _names(waiver, finding)]
            if not named:
                yield f"{start} matches no finding."
            elif not _stated(waiver) and not any(_covers(waiver, finding) for finding in named):
                yield f"{start} does not name all that is to be agreed, so it covers nothing."


def _names(waiver: Waiver, finding: Finding) -> bool:
    """Return whether a waiver is about the same thing as a finding of its rule, though it may not cover all of it."""
    if finding.permissions:
        return like(_heading(waiver.subject), _heading(finding.subject))
    if like(waiver.subject, finding.subject):
        return True
    return finding.rule in _TRAFFIC_RULES and like(_traffic(waiver.subject)[0], _traffic(finding.subject)[0])


def _covering(naming: Sequence[Waiver], finding: Finding) -> Waiver | None:
    """Return the first waiver that covers a finding, or the first to expire of several that do so together."""
    if alone := next((waiver for waiver in naming if _covers(waiver, finding)), None):
        return alone
    stating = [waiver for waiver in naming if finding.permissions and _stated(waiver)]
    if len(stating) > 1 and _allow_all(stating, finding):
        return min(stating, key=lambda waiver: waiver.expires)
    return None


def _covers(waiver: Waiver, finding: Finding) -> bool:
    """Return whether a waiver that names a finding also covers it."""
    if waiver.subject == finding.subject:
        return True
    if digest := _DIGEST.search(finding.subject):
        if waiver.subject.endswith(digest[0]) and like(waiver.subject, finding.subject):
            return True
        if not finding.permissions:
            return False
    if finding.permissions:
        return _allow_all([waiver], finding)
    if like(waiver.subject, finding.subject):
        return True
    (_, agreed_services, agreed_sources), (_, services, sources) = _traffic(waiver.subject), _traffic(finding.subject)
    return _has_services(agreed_services, services) and _has_sources(agreed_sources, sources)


def _allow_all(waivers: Iterable[Waiver], finding: Finding) -> bool:
    agreed = [permission for waiver in waivers for permission in _stated(waiver)]
    return not permissions.uncovered(_relative(_heading(finding.subject), finding.permissions), agreed)


def _traffic(subject: str) -> tuple[str, str, str]:
    """Return the start of a subject, its ports, and its source ranges. The last two may be empty."""
    match = _TRAFFIC.fullmatch(subject)
    assert match  # Every part but the first is optional.
    return match[1], match[2] or "", match[3] or ""


def _has_services(agreed: str, services: str) -> bool:
    """Return whether the agreed protocols and ports, in the words of `Packets.services`, include all the others."""

    def ports(listed: str, protocol: str) -> Ranges:
        spans = re.findall(rf"\b{protocol}(?:/(\d+)(?:-(\d+))?)?", listed)
        return Ranges.of((int(first or 0), int(last or first or 65535)) for first, last in spans)

    if not (agreed and services) or agreed == "all traffic":
        return agreed == services or bool(agreed and services)
    unported = {service for service in services.split(", ") if not service.startswith(("tcp", "udp"))}
    has_ports = not any(ports(services, protocol) - ports(agreed, protocol) for protocol in ("tcp", "udp"))
    return has_ports and unported <= set(agreed.split(", "))


def _has_sources(agreed: str, sources: str) -> bool:
    with suppress(ValueError):
        return not agreed or not Ranges.parse(sources.split(",")) - Ranges.parse(agreed.split(","))
    return False


def _replacement(waiver: Waiver, finding: Finding) -> str:
    """Return an item for the list of waivers, as one line of YAML."""
    subject, reason = (json.dumps(text, ensure_ascii=False) for text in (finding.subject, waiver.reason))
    return f"- {{rule: {finding.rule}, subject: {subject}, reason: {reason}, expires: {waiver.expires}}}"
