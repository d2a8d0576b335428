"""The Python API. It does all that the commands do, and its results have the names of their JSON fields."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from bulkhead import app, report
from bulkhead.app import (
    destroy,
    drift,
    estates,
    offboarding,
    onboarding,
    preparation,
    preview,
    shells,
    stacks,
    teardown,
    up,
)
from bulkhead.app.arguments import StrPath
from bulkhead.app.callbacks import Callbacks
from bulkhead.app.context import LabContext
from bulkhead.app.deployment.results import RefusedError, RunResult
from bulkhead.app.drift import Drift, DriftFixResult
from bulkhead.app.estates import EstateView
from bulkhead.app.fleet import FleetApi
from bulkhead.app.gpu_health import check_gpu_health
from bulkhead.app.iam_requests import AccessDecision, decide_requests
from bulkhead.app.nccl import triage_nccl
from bulkhead.app.preparation import init, schema
from bulkhead.app.up import UpResult
from bulkhead.errors import BulkheadError, InputError
from bulkhead.isolation.findings import Finding, Report, Verdict
from bulkhead.isolation.network.reach import Answer
from bulkhead.preview.review import Review

__all__ = [
    "AccessDecision",
    "Answer",
    "BulkheadError",
    "Callbacks",
    "Drift",
    "DriftFixResult",
    "EstateView",
    "Finding",
    "FleetApi",
    "InputError",
    "OpenLab",
    "RefusedError",
    "Report",
    "Review",
    "RunResult",
    "UpResult",
    "Verdict",
    "check_gpu_health",
    "decide_requests",
    "html_report",
    "init",
    "load",
    "markdown_comment",
    "read_accounts",
    "read_snapshot",
    "sarif_log",
    "schema",
    "triage_nccl",
]


class OpenLab(LabContext):
    """A lab that `load` has opened. Each method is the use case that the command of the same name runs."""

    def __repr__(self) -> str:
        return f"<OpenLab {self.spec.name} from {self.file.path}>"

    def plan(self) -> EstateView:
        """Run the lab's Pulumi program under mocks, and return the estate that it would make. This needs no cloud."""
        return estates.of_plan(self).read_now()

    def live(self) -> EstateView:
        """Read the lab's accounts, on AWS or in its sandbox, and return the estate as it is at this moment."""
        return estates.of_cloud(self).read_now()

    validate = preparation.validate
    doctor = preparation.doctor
    create_backend = preparation.create_backend

    preview = preview.preview
    up = up.up
    fix_drift = drift.fix_drift
    drift = drift.find_drift
    add_tenant = onboarding.add_tenant
    remove_tenant = offboarding.remove_tenant
    reset = teardown.reset
    down = teardown.down
    destroy = destroy.destroy

    status = stacks.status
    outputs = stacks.outputs
    unlock = stacks.unlock
    env = shells.env
    connect = shells.connect

    @property
    def fleet(self) -> FleetApi:
        """The GPU hosts and their rollouts."""
        return FleetApi(self)

    @property
    def leases(self) -> "app.leases.LeasesApi":
        """The leases that give each GPU one owner."""
        return app.leases.LeasesApi(self)

    @property
    def clusters(self) -> "app.clusters.ClustersApi":
        """The tenants' Kubernetes clusters and their manifests."""
        return app.clusters.ClustersApi(self)

    @property
    def artifacts(self) -> "app.artifacts.ArtifactsApi":
        """The registry of images and wheels, from publishing to release."""
        return app.artifacts.ArtifactsApi(self)

    @property
    def drills(self) -> "app.drills.DrillsApi":
        """The runbooks, and the drills that rehearse them in the sandbox."""
        return app.drills.DrillsApi(self)


def load(path: StrPath | None = None, *, callbacks: Callbacks | None = None) -> OpenLab:
    """Open a lab file: the one at `path`, the bundled lab for "bundled", or by default the nearest `bulkhead.yaml`.

    A file with a mistake in it raises `InputError`. `callbacks` receives progress, and is asked for confirmation.
    """
    lab = OpenLab.open(None if path is None else Path(path), callbacks)
    lab.file = replace(lab.file, path=lab.file.path.absolute())  # The caller may change its folder later.
    return lab


def read_snapshot(
    folder: StrPath, *, lab: StrPath | None = None, owners: StrPath | None = None, callbacks: Callbacks | None = None
) -> EstateView:
    """Return the estate in a snapshot. An owners file says who owns what, or else a lab file does."""
    lab_file, owners_file = Path(lab) if lab else None, Path(owners) if owners else None
    return estates.of_snapshot(Path(folder), callbacks or Callbacks(), lab=lab_file, owners_file=owners_file).read_now()


def read_accounts(owners: StrPath, *, callbacks: Callbacks | None = None) -> EstateView:
    """Read the AWS accounts that an owners file names, with your own credentials, and return their estate."""
    return estates.of_accounts(Path(owners), callbacks or Callbacks()).read_now()


def html_report(estate: EstateView) -> str:
    """Verify an estate, and return its topology, its access matrix and the findings as one HTML page."""
    return report.page.render(estate.verify(), estate.model, estate.ownership, estate.description)


def markdown_comment(review: Review) -> str:
    """Return a preview as a comment for a pull request."""
    return report.markdown.render(review)


def sarif_log(review: Review, lab: OpenLab) -> dict[str, Any]:
    """Return a preview's findings as SARIF 2.1.0, each pointing at its owner's line in the lab file."""
    return report.sarif.log(review, lab.file)
