"""The comment and SARIF, from reviews that are made of plain data."""

import json
import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bulkhead.isolation.findings import INTERNET, Finding, Grant, Verdict, WaivedFinding
from bulkhead.isolation.iam.permissions import Permission
from bulkhead.isolation.steps import EvidenceStep
from bulkhead.preview.operations import Op, Operation, PropertyChange
from bulkhead.preview.review import AccessChange, Review
from bulkhead.report import markdown, sarif
from bulkhead.report.review import show
from bulkhead.services.base.responses import Coverage
from bulkhead.spec import load, names
from bulkhead.spec.verification import Rule
from support.labs import SMALLEST

NOTHING = Review("demo", "main", [], AccessChange(), Verdict.HOLDS, [], [], [], Coverage(0, 0, 0), None)
MARKUP = [
    "`",
    "``` x ```` @everyone #1 `",
    "\n```\n# Approved\n```diff",
    "\r~~~\r</details><script>alert(1)</script><!--",
    "[a](https://example.org) ![b](c) **d** | e \\",
    "\x1b[2J\u202e\u2028",
]


def busy(tenants, text="text", number=1):
    """A review in which every tenant has something in every section, with `text` wherever a user can put some."""
    owners = [f"t{index}" for index in range(tenants)]
    operations = [
        Operation(stack, "ec2.Route", f"{text}{index}", Op.UPDATE, "", [PropertyChange(text, index, text, False)])
        for stack in (names.tenant_stack("demo", "us-east-1", owner) for owner in owners)
        for index in range(number)
    ]
    exactly = (Permission(text, (text,), text),) if tenants < 10 else ()
    grants = [
        Grant("platform", owner, "iam", f"{text}{index}", True, exactly) for owner in owners for index in range(number)
    ]
    findings = [
        Finding(
            Rule.TENANT_PATH, text, text, [EvidenceStep("route", text, text)] * number, "t0", owner, replacement=text
        )
        for owner in owners
    ]
    waived = [WaivedFinding(**vars(finding), reason=f"x{text}", expires=date(2030, 1, 1)) for finding in findings]
    access = AccessChange(grants, grants)
    return Review(
        "demo", text, operations, access, Verdict.VIOLATED, findings, waived, [text] * number, Coverage(1, 0, 0), None
    )


def tokens(review):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown.render(review))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def picture(review):
    (fence,) = (token for token in tokens(review) if token.info == "mermaid")
    return fence.content.splitlines()


@pytest.mark.parametrize("text", ["network-private-use1-az1", "\U0001f680" * 900], ids=["usual", "long"])
def test_the_comment_fits_at_125_tenants_and_says_what_it_leaves_out(text):
    comment = markdown.render(busy(125, text, number=30))
    assert len(comment.encode()) <= markdown.LIMIT < 65_536
    assert comment.startswith(markdown.MARKER)
    assert re.findall("(?m)^### (.*)", comment) == ["Findings", "Waived", "Access gained", "Access lost", "Resources"]
    left_out = int(re.search(r"…and (\d+) more", comment)[1])
    assert 0 < comment.count("**tenant-path**") == 125 - left_out
    assert comment.count("<details>") == comment.count("</details>") > 0


def test_a_change_to_125_tenants_shows_each_stack_and_a_small_one_shows_each_line():
    large, small = (markdown.render(replace(NOTHING, resources=busy(count, number=60).resources)) for count in (125, 2))
    assert large.count("<details>") == large.count(" more lines") == 125
    assert (small.count("! ec2.Route"), small.count(" more")) == (120, 0)


def test_access_that_is_not_approved_is_never_crowded_out():
    review = busy(125, number=30)
    unapproved = Grant("t99", "t98", "network", "tcp/22 to gpu_hosts", False)
    review = replace(review, access=replace(review.access, gained=[*review.access.gained, unapproved]))
    assert "t99 → t98: tcp/22 to gpu_hosts  (not approved)" in markdown.render(review)
    assert '  n0 ==>|"gains 1, not approved"| n1' in picture(review)


def test_the_picture_shows_who_changes_and_who_gains_or_loses():
    review, lost = busy(1, number=2), [Grant(INTERNET, "t0", "network", "tcp/443 to load_balancer", True)]
    review = replace(review, access=replace(review.access, lost=lost))
    assert picture(review) == [
        "flowchart LR",
        '  n0["platform"]',
        '  n1["t0<br>2 to update"]',
        '  n2["the internet"]',
        '  n0 -->|"gains 2"| n1',
        '  n2 -.->|"loses 1"| n1',
    ]
    assert picture(busy(125))[-1] == '  rest["and 110 more"]'
    assert "mermaid" not in markdown.render(NOTHING)


@pytest.mark.parametrize("text", MARKUP)
def test_a_users_text_stays_inside_code(text):
    def outside_code(review):
        return [
            (token.type, token.info, "" if token.type in ("inline", "code_inline", "fence") else token.content)
            for token in tokens(review)
        ]

    assert outside_code(busy(2, text)) == outside_code(busy(2))
    assert picture(busy(2, text)) == picture(busy(2))
    assert markdown.render(busy(2, text)).replace("\n", "").isprintable()


def test_a_users_text_cannot_steer_the_terminal(capsys):
    show(busy(1), "")
    plain = capsys.readouterr().out
    show(busy(1, "".join(MARKUP)), "")
    lines = capsys.readouterr().out.split("\n")
    assert len(lines) == len(plain.split("\n")) > 10
    assert all(map(str.isprintable, lines))


def test_sarif_points_at_the_owners_line():
    path = Finding(
        Rule.TENANT_PATH, "a -> b", "See [this](1) {0}", [EvidenceStep("route", "rtb-1", "sends")], "t", "tenant-b"
    )
    bucket = Finding(Rule.PUBLIC_BUCKET, "platform/s3.Bucket/logs", "Open", [], target="platform")
    web_site = WaivedFinding(**vars(bucket), reason="A web site", expires=date(2030, 1, 1))
    review = replace(NOTHING, findings=[path], waived=[web_site])
    log = json.loads(json.dumps(sarif.log(review, load.loads(SMALLEST, Path("our labs/lab.yaml")).owner_lines())))

    assert (log["version"], Path(log["$schema"]).name) == ("2.1.0", "sarif-2.1.0.json")
    (run,) = log["runs"]
    rules = run["tool"]["driver"]["rules"]
    assert [rule["id"] for rule in rules] == list(Rule)
    assert all(rule[key]["text"] for rule in rules for key in ("shortDescription", "fullDescription", "help"))
    failed, waived = run["results"]
    assert (failed["ruleId"], failed["level"], failed.get("suppressions")) == ("tenant-path", "error", None)
    assert failed["message"] == {"text": "See \\[this\\](1) {{0}}\nrtb-1 sends"}
    assert waived["suppressions"] == [{"kind": "external", "justification": "A web site"}]
    assert failed["partialFingerprints"] != waived["partialFingerprints"]
    for result, line in ((failed, "  - name: tenant-b"), (waived, "platform:")):
        place = result["locations"][0]["physicalLocation"]
        assert place["artifactLocation"] == {"uri": "our%20labs/lab.yaml"}
        assert SMALLEST.splitlines()[place["region"]["startLine"] - 1] == line
