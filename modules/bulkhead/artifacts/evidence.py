"""Read a test report in JUnit XML as evidence that one digest has passed its tests."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException, ElementTree

from bulkhead.artifacts import junit
from bulkhead.artifacts.junit import CaseResult
from bulkhead.artifacts.versions import DIGEST, digest_of
from bulkhead.errors import BulkheadError, InputError
from bulkhead.files import open_text

MOST_BYTES = 64 * 2**20
PROPERTY = "artifact.digest"


@dataclass(frozen=True, order=True)
class Evidence:
    """A passing test report, and the digest of the variant that it is about."""

    digest: str
    report: str
    report_digest: str
    passed: int
    skipped: int


def read(given: str) -> Evidence:
    """Read a report, and refuse one that proves nothing. Give DIGEST=FILE if it cannot name its digest itself."""
    claimed = re.fullmatch(rf"({DIGEST.pattern})=(.+)", given, re.DOTALL)
    if not (path := Path(claimed[2] if claimed else given)).is_file():
        raise InputError(f"{path}: no such file; check --evidence")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 2**20} MiB, the most that a test report may be")
    content = path.read_bytes()
    try:
        # A shell's redirection can change the encoding that the declaration names, or put a blank line before it.
        # Only the digest and the counts matter, so a byte that is not valid in a test's name does no harm.
        root = ElementTree.fromstring(open_text(content, errors="replace").read().lstrip())
    except (ParseError, DefusedXmlException, ValueError) as error:
        raise InputError(f"{path} is not JUnit XML: {error}") from None
    if (tag := junit.tag_of(root)) not in ("testsuites", "testsuite"):
        raise InputError(f"{path} is not JUnit XML: it begins with <{tag}>, and not with <testsuites>")

    digests = {claimed[1]} if claimed else set()
    for element in root.iter():
        if junit.tag_of(element) == "property" and element.get("name") == PROPERTY:
            digests.add((element.get("value") or element.text or "").strip().rpartition("@")[2])
    if len(digests) != 1 or not DIGEST.fullmatch(digest := min(digests)):
        names = f"names {' and '.join(map(repr, sorted(digests)[:2]))}" if digests else "names no digest"
        raise InputError(f"{path} {names}; it needs one variant's, in the property {PROPERTY} or as DIGEST={path}")
    cases = list(junit.cases(root))
    tally, refusal = Counter(case.result for case in cases), f"{path} is no passing evidence"
    if tally[CaseResult.FAILED] or junit.admits_failures(root):
        raise BulkheadError(f"{refusal}: {tally[CaseResult.FAILED] or 'some'} of its tests failed")
    if case := next((case for case in cases if case.result is CaseResult.UNFINISHED), None):
        raise BulkheadError(f"{refusal}: {case.name[:200]!r} has no result ({case.reason[:200]}); run the tests again")
    if not tally[CaseResult.PASSED]:
        raise BulkheadError(f"{refusal}: it ran no test")
    return Evidence(digest, path.name, digest_of(content), tally[CaseResult.PASSED], tally[CaseResult.SKIPPED])
