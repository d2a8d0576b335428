"""Refuse a lab file that can be read, but must be filled in before it makes an account."""

from bulkhead.spec import cross_checks, load
from bulkhead.spec.model import FORMAT_VERSION, Lab


def refuse_placeholders(lab_file: load.LabFile) -> None:
    if any(cross_checks.placeholders(lab_file.lab)):  # the second reading finds the line, and raises the error
        load.checked(lab_file.text, lab_file.path, Lab, FORMAT_VERSION, cross_checks.placeholders)
