"""The command `bulkhead artifact list`."""

from bulkhead import report
from bulkhead.cli import options
from bulkhead.cli.artifact import flags


def list_(name: flags.AnyName = None, lab: options.Lab = None, as_json: options.Json = False) -> None:
    """Show the versions in each stage."""
    report.results.show(flags.open_artifacts(lab).list(name), report.artifacts.show_listing, as_json=as_json)
