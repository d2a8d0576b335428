"""Run the bundled drills, and check what their results must show."""

import json
import re
import shutil
from functools import cache
from pathlib import Path

from bulkhead.runbook.library import RunbookLibrary, in_running_order
from support.commands import REPOSITORY
from support.toys import sh

# `make test` runs these: the cheapest drills and variants that have every mechanism between them.
QUICK_VARIANTS = {
    "leaked-secret": "role-session",
    "partial-publish": "killed",
    "peering-route-mistake": "deleted",
    "private-dns-failure": "disassociated",
    "tenant-onboarding": "default",
    "tenant-offboarding": "default",
    "kube-proxy-restarts": "bad-config",
    "fabric-link-down": "port-down",
    "host-disk-full": "deleted-file",
    "lost-lease-holder": "killed",
}


@cache
def bundled():
    library = RunbookLibrary()
    return in_running_order(map(library.drill, library.names))


def needing(*needs):
    """Return the drills that need exactly this, beside the cloud."""
    return [drill for drill in bundled() if drill.needs[1:] == list(needs)]


def quick_runs(drills):
    """Return the arguments of each quick run among some drills. A drill that follows another runs with that one."""
    quick = [drill for drill in drills if drill.name in QUICK_VARIANTS]
    return [
        [
            *(drill.name for drill in quick if leader.name in (drill.name, drill.fault.follows)),
            f"--variant={QUICK_VARIANTS[leader.name]}",
        ]
        for leader in quick
        if not leader.fault.follows
    ]


def rehearse(user, *arguments):
    """Return the JSON of `bulkhead rehearse`, whether or not the drills pass."""
    done = user.run("rehearse", *arguments, "--json", status=None)
    result = json.loads(done.stdout)
    assert "error" not in result, result
    assert done.returncode == (0 if result["ok"] else 1)
    print(*(f"{run['name']} {run['variant']} {run['seconds']} s" for run in result["drills"]), sep="\n")
    return result


def failures_of_repair(user, folder, name, variant, repair, **sections):
    """Rehearse a copy of a bundled drill whose page has this repair and these sections, and return why it fails."""
    shutil.copytree(REPOSITORY / "runbooks" / "faults", folder / "faults", dirs_exist_ok=True)
    parts = re.split(r"(?m)^(## .*)$", (REPOSITORY / "runbooks" / f"{name}.md").read_text())
    for heading, text in {"mitigate": sh(repair), **sections}.items():
        parts[parts.index(f"## {heading.capitalize()}") + 1] = f"\n\n{text}\n\n"
    (folder / f"{name}.md").write_text("".join(parts))
    [run] = rehearse(user, name, f"--variant={variant}", f"--runbooks={folder}")["drills"]
    return [(failure["phase"], failure["reason"]) for failure in run["failures"]]


def events(result):
    return list(map(json.loads, Path(result["timeline"]).read_text().splitlines()))


def assert_passed(result):
    failures = {f"{run['name']} {run['variant']}": run["failures"] for run in result["drills"] if not run["passed"]}
    assert not failures, json.dumps(failures, indent=2).replace("\\n", "\n")
    assert result["drills"]
    assert result["ok"], result["skipped"]
    faults = {drill.name: drill.fault for drill in bundled()}
    said = {(event["drill"], event["variant"], event["message"]) for event in events(result)}
    for name, variant in ((run["name"], run["variant"]) for run in result["drills"] if run["name"] in faults):
        if signal := faults[name].signal_of(variant):
            assert {(name, variant, f"the alert {signal} has {done}") for done in ("fired", "cleared")} <= said


def assert_every_variant_passed(result, drills):
    """Also require that the variants ran every block between them, so that no case on a page goes untested."""
    assert_passed(result)
    assert [(run["name"], run["variant"]) for run in result["drills"]] == [
        (drill.name, variant) for drill in drills for variant in drill.fault.variants
    ]
    ran = {(event["drill"], event["line"]) for event in events(result) if event["outcome"] == "ok"}
    blocks = [(drill.name, step.line) for drill in drills for step in drill.page.steps if step.rehearsed]
    assert [block for block in blocks if block not in ran] == []


def assert_cloud_is_as_deployed(user):
    assert user.json("verify", "--live")["verdict"] == "holds"
    assert user.json("drift")["resources"] == []
