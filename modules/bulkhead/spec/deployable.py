"""The extra check on a lab file that is about to create accounts."""

from bulkhead.spec import cross_checks, load
from bulkhead.spec.model import FORMAT_VERSION, Lab


def refuse_placeholders(lab_file: load.LabFile) -> None:
    """Raise BadLabError if the lab still has an example value that would do harm in a real account."""
    if any(cross_checks.placeholders(lab_file.lab)):  # Reading the text again finds the line, and raises the error.
        load.checked(lab_file.text, lab_file.path, Lab, FORMAT_VERSION, cross_checks.placeholders)
