"""Reading plain `nvidia-smi -q`, whole or narrowed with `-d`, under the names that the XML uses."""

import io
import re

from bulkhead.fleet.health.report import Card, SmiReport, check_size

START = re.compile(r"=NVSMI LOG=|^[ \t]*Attached GPUs[ \t]+:|^[ \t]*GPU [0-9A-Fa-f:]{7,14}\.\d[ \t]*$", re.M)

_GPU = re.compile(r"GPU ([0-9A-Fa-f]+:[0-9A-Fa-f:.]+)")
_HEADER = ("driver_version", "kmd_version", "attached_gpus")
_XML_NAMES = {
    "gpu_uuid": "uuid",
    "mig_mode/current": "current_mig",
    "mig_mode/pending": "pending_mig",
    "ecc_mode/current": "current_ecc",
    "ecc_mode/pending": "pending_ecc",
    "retired_pages/single_bit_ecc": "multiple_single_bit_retirement/retired_count",
    "retired_pages/double_bit_ecc": "double_bit_retirement/retired_count",
    "retired_pages/pending": "pending_retirement",
    "retired_pages/pending_page_blacklist": "pending_retirement",
    "remapped_rows/correctable_error": "remapped_row_corr",
    "remapped_rows/uncorrectable_error": "remapped_row_unc",
    "remapped_rows/pending": "remapped_row_pending",
    "remapped_rows/remapping_failure_occurred": "remapped_row_failure",
    "temperature/gpu_current_temp": "gpu_temp",
    "temperature/gpu_slowdown_temp": "gpu_temp_slow_threshold",
}


def without_process_names(text: str) -> str:
    """Remove the names of processes. A tenant chooses them, and none may read like an error."""
    return re.sub(r"(?m)^[ \t]+Name +:.*", "", text)


def parse(text: str) -> SmiReport:
    report = _parse(text)
    if report.damage and not text.endswith("\n"):  # half a value reads as another value
        return _parse(text[: text.rfind("\n") + 1])
    return report


def _parse(text: str) -> SmiReport:
    check_size(0, text.count("\n"))
    report = SmiReport()
    card: Card | None = None
    margin = 0
    sections: list[tuple[int, str]] = []
    seen: set[str] = set()
    for whole in io.StringIO(text):
        line = whole[:1000].expandtabs(4).rstrip()
        if not line:
            continue
        indent = len(line) - len(line.lstrip())
        label, colon, value = line.partition(":")
        name = re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")[:64]
        if found := _GPU.fullmatch(line.lstrip()):
            card, margin, sections, seen = report.add_card(found[1]), indent, [], set()
        elif name in _HEADER and (card is None or indent <= margin):
            report.put(name, value)
        elif card and indent > margin:
            sections = [section for section in sections if section[0] < indent]
            path = [section for _, section in sections]
            seen.add(name)
            if colon:
                card.put([*path, _XML_NAMES.get("/".join([*path, name]), name)], value)
            else:
                sections.append((indent, name))
                check_size(len(sections), 0)
                card.mig_devices += name == "mig_device"
    # Text has no closing tag, but a whole report lists each GPU's processes after all that is checked.
    whole_report, finished = "product_name" in seen, seen & {"processes", "compute_processes"}
    if (not (card and card.values) and report.header.get("attached_gpus") != "0") or (whole_report and not finished):
        report.damage = "is cut short"
    return report
