"""Running a page's blocks in their shell, and writing the reports. None of this needs a sandbox."""

import os
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bulkhead.runbook import page, reports
from bulkhead.runbook.page import PageSection
from bulkhead.runbook.page_runner import PageRunner
from bulkhead.runbook.shell import PageShell
from bulkhead.runbook.timeline import DrillPhase, Timeline
from support import toys
from support.toys import sh


@pytest.fixture
def follow(tmp_path):
    def follow(seconds=60, **parts):
        (tmp_path / "broken").touch()
        timeline = Timeline("toy", secrets=["hunter2"])
        with closing(PageShell({"PATH": os.defpath, "TENANT": "a; touch pwned"}, tmp_path, tmp_path, seconds)) as shell:
            PageRunner(page.parse(toys.page(**parts), Path("toy.md")), shell, timeline).run(*PageSection)
        return timeline

    return follow


def test_variables_last_and_only_the_case_that_was_seen_is_taken(follow, tmp_path):
    timeline = follow(
        diagnose=sh('FOUND=disk; say() { echo "$@"; }; say "$FOUND is full for $TENANT"; false', "Expect `$FOUND`."),
        mitigate="### If you saw `inodes`\n\n"
        + sh("touch wrong")
        + "### If you saw `$FOUND is full`\n\n"
        + sh('say "$FOUND" > right; rm broken')
        + "Also (not rehearsed):\n\n"
        + sh("touch wrong"),
        verify=sh("cat broken", "Expect it to fail with `No such file`."),
    )
    assert [event.outcome for event in timeline.events] == ["ok", "skipped", "ok", "skipped", "ok"]
    assert (tmp_path / "right").read_text() == "disk\n"
    assert not {"wrong", "pwned"} & set(os.listdir(tmp_path))  # noqa: PTH208


@pytest.mark.parametrize(
    ("parts", "phase", "reason"),
    [
        ({"diagnose": sh("echo fine", "Expect `broken`.")}, "diagnose", "toy.md:13: expected `broken`"),
        ({"diagnose": sh("no-such-program", "Expect no `x`.")}, "diagnose", "exit status 127"),
        ({"diagnose": sh("echo $TYPO", "Expect no `x`.")}, "diagnose", "exit status 1"),
        ({"mitigate": sh("false\nrm broken")}, "mitigate", "exit status 1"),
        ({"mitigate": sh("(exit 3) | cat")}, "mitigate", "exit status 3"),
        ({"mitigate": sh("exit")}, "mitigate", "it ended the shell"),
        ({"mitigate": sh("read -r answer")}, "mitigate", "exit status 1"),
        ({"mitigate": sh("sleep 600"), "seconds": 3}, "mitigate", "had not ended after 3 seconds"),
        ({"mitigate": sh("yes")}, "mitigate", "more than 16 MiB"),
        ({"verify": sh("echo denied", "Expect it to fail with `denied`.")}, "verify", "expected it to fail"),
        ({"roll_back": sh("cat broken")}, "roll back", "exit status 1"),
    ],
)
def test_the_first_step_that_goes_wrong_ends_it(follow, parts, phase, reason):
    timeline = follow(**parts)
    assert timeline.failures == timeline.events[-1:]
    assert timeline.failures[0].phase == phase
    assert reason in timeline.failures[0].message


def test_reports_are_well_formed_and_hold_no_secret(follow, tmp_path):
    (tmp_path / "said").write_bytes(
        b'{"SecretAccessKey": "first/x", "SecretString": "{\\"a\\": \\"fifth\\"}"} hunter2 AWS_SESSION_TOKEN=third\n'
        b"-----BEGIN RSA PRIVATE KEY-----\nfourth\n-----END RSA PRIVATE KEY-----\n<b> & \x1b[31m \x00 \xff ]]>"
    )
    failed, passed = follow(verify=sh("cat said", "Expect `peace`.")), follow()
    passed.seconds_to_recover = 1
    passed.record(DrillPhase.RECOVERY, "well")
    reports.write(tmp_path, [failed, passed], {"other": "it needs root"})

    [suite] = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [[part.tag for part in case] for case in suite] == [["failure", "system-out"], ["system-out"], ["skipped"]]
    assert "<b> &" in suite[0].findtext("failure")
    written = (tmp_path / "junit.xml").read_text() + (tmp_path / "timeline.jsonl").read_text()
    assert [secret for secret in ("first", "fifth", "third", "fourth", "hunter2") if secret in written] == []
