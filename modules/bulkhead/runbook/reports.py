"""Write the files that a run of drills leaves behind: its timeline, and JUnit XML for CI."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from bulkhead.files import write_atomically
from bulkhead.runbook.timeline import DrillEvent, Timeline

FORMAT_VERSION = 1
TIMELINE_FILE = "timeline.jsonl"
JUNIT_FILE = "junit.xml"

_ILLEGAL_IN_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write(folder: Path, timelines: Sequence[Timeline], skipped: Mapping[str, str]) -> None:
    """Write both files. `skipped` gives the reason for each drill that did not run."""
    lines = (
        json.dumps({"format": FORMAT_VERSION, "drill": timeline.name, "variant": timeline.variant, **asdict(event)})
        for timeline in timelines
        for event in timeline.events
    )
    write_atomically(folder / TIMELINE_FILE, "".join(f"{line}\n" for line in lines), mode=0o644)
    write_atomically(folder / JUNIT_FILE, _junit(timelines, skipped), mode=0o644)


def _junit(timelines: Sequence[Timeline], skipped: Mapping[str, str]) -> str:
    counts = {
        "tests": str(len(timelines) + len(skipped)),
        "failures": str(sum(not timeline.passed for timeline in timelines)),
        "errors": "0",
        "skipped": str(len(skipped)),
        "time": f"{sum(timeline.seconds for timeline in timelines):.1f}",
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name="bulkhead rehearse")
    for timeline in timelines:
        name = f"{timeline.name}[{timeline.variant}]"
        case = SubElement(suite, "testcase", classname="runbooks", name=name, time=str(timeline.seconds))
        if failures := timeline.failures:
            failure = SubElement(case, "failure", type=failures[0].phase, message=failures[0].message)
            failure.text = "".join(map(_describe, failures))
        heading = f"seed {timeline.seed}, tenant {timeline.tenant}, host {timeline.host or 'none'}\n"
        SubElement(case, "system-out").text = heading + "".join(map(_describe, timeline.events))
    for name, reason in skipped.items():
        SubElement(SubElement(suite, "testcase", classname="runbooks", name=name), "skipped", message=reason)
    indent(root)
    return _ILLEGAL_IN_XML.sub("\ufffd", f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n')


def _describe(event: DrillEvent) -> str:
    details = "".join(f"    {line}\n" for line in (*event.command.splitlines(), *event.output.splitlines()))
    return f"{event.seconds:7.1f}  {event.phase}: {event.message}\n{details}"
