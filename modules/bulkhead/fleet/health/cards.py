"""The checks on one GPU's part of a report."""

import re
from collections.abc import Iterator

from bulkhead.fleet.health.model import HealthProblem, HealthVerdict, device_in
from bulkhead.fleet.health.report import Card

HEALTHY, DEGRADED, FAILED, UNKNOWN = (
    HealthVerdict.HEALTHY,
    HealthVerdict.DEGRADED,
    HealthVerdict.FAILED,
    HealthVerdict.UNKNOWN,
)
_Finding = tuple[str, HealthVerdict, str]

# NVIDIA takes a card back at 60 retired pages; its table holds 64.
_RETIRED_PAGES_LIMIT = 60
_ERROR = re.compile(r"unknown error|err!|gpu is lost|requires reset|corrupted inforom", re.I)
_NUMBER = re.compile(r"(-?[0-9]{1,20})(?: C)?")
_YES, _NO = ("yes", "true", "active", "enabled"), ("no", "false", "not active", "disabled")

_FLAGS = {
    "gpu_reset_status/reset_required": ("reset-needed", FAILED, "the GPU must be reset"),
    "gpu_reset_status/drain_and_reset_recommended": ("reset-needed", DEGRADED, "drain the GPU and reset it"),
    "ecc_errors/aggregate/sram_threshold_exceeded": ("ecc-sram", FAILED, "too many SRAM errors; replace the GPU"),
    "ecc_errors/unrepairable_memory": ("memory-unrepairable", FAILED, "memory is beyond repair; replace the GPU"),
    "ecc_errors/channel_repair_pending": ("repair-pending", DEGRADED, "a memory channel's repair waits for a reset"),
    "ecc_errors/tpc_repair_pending": ("repair-pending", DEGRADED, "a TPC's repair waits for a reset"),
    "retired_pages/pending_retirement": ("retirement-pending", DEGRADED, "a bad page is in use until a reset"),
    "retired_pages/pending_blacklist": ("retirement-pending", DEGRADED, "a bad page is in use until a reset"),
    "remapped_rows/remapped_row_pending": ("remap-pending", DEGRADED, "a row's remapping waits for a reset"),
    "remapped_rows/remapped_row_failure": ("remap-failed", FAILED, "a row could not be remapped; replace the GPU"),
    "clocks_event_reasons/hw_slowdown": ("slowdown", DEGRADED, "the hardware has cut its clocks"),
    "clocks_event_reasons/hw_thermal_slowdown": ("slowdown", DEGRADED, "heat has cut its clocks; check the cooling"),
    "clocks_event_reasons/hw_power_brake_slowdown": ("slowdown", DEGRADED, "the power brake is on; check the supply"),
    "clocks_event_reasons/sw_thermal_slowdown": ("slowdown", HEALTHY, "the driver is lowering its clocks for heat"),
    "fabric/health/route_unhealthy": ("fabric-health", FAILED, "an NVLink route is unhealthy"),
    "fabric/health/route_recovery_in_progress": ("fabric-health", DEGRADED, "an NVLink route is being recovered"),
}
# Each has a problem's code, a name for the value, the severity of each known value, and the severity of any other.
_STATES = {
    "gpu_recovery_action": ("reset-needed", "the driver's recovery action", {"none": HEALTHY}, FAILED),
    "fabric/state": ("fabric-state", "registration with Fabric Manager", {"completed": HEALTHY}, FAILED),
    "fabric/status": ("fabric-state", "the fabric's status", {"success": HEALTHY, "nvml_success": HEALTHY}, FAILED),
    "fabric/health/summary": (
        "fabric-health",
        "the fabric's health",
        {"healthy": HEALTHY, "limited capacity": DEGRADED, "unhealthy": FAILED},
        UNKNOWN,
    ),
    "fabric/health/bandwidth": ("fabric-health", "NVLink bandwidth", {"full": HEALTHY, "degraded": DEGRADED}, UNKNOWN),
}


class _CardReader:
    """Reads a card's values by type. One that makes no sense reads as absent, and is listed in `unreadable`."""

    def __init__(self, card: Card) -> None:
        self.unreadable = {path: value for path, value in card.values.items() if _ERROR.search(value)}
        self.values = {path: value for path, value in card.values.items() if path not in self.unreadable}

    def flag(self, path: str) -> bool | None:
        if (value := self.values.get(path)) and value.lower() not in _YES + _NO:
            self.unreadable[path] = value
            return None
        return value.lower() in _YES if value else None

    def number(self, path: str) -> int:
        value = self.values.get(path, "0")
        if not (found := _NUMBER.fullmatch(value)):
            self.unreadable[path] = value
        return int(found[1]) if found else 0


def device_of(card: Card) -> str | None:
    """Return the card's PCI address, spelled as in an Xid."""
    return device_in(card.bus_id) or device_in(card.values.get("pci/pci_bus_id", ""))


def check(card: Card, wanted: tuple[str, ...] | None, listed: list[str] | None) -> list[HealthProblem]:
    """Check one GPU. `wanted` are the MIG profiles that it should have, and `listed` those of `nvidia-smi -L`."""
    reader = _CardReader(card)
    findings = [*_states(reader), *_memory(reader), *_modes(reader)]
    if wanted is not None:
        findings += _mig_layout(reader.flag("mig_mode/current_mig"), card.mig_devices, wanted, listed)
    findings += _unreadable(reader.unreadable)
    if not card.values:
        findings.append(("unreadable", UNKNOWN, "the report says nothing about this GPU"))
    return [HealthProblem(*finding, device_of(card)) for finding in dict.fromkeys(findings)]


def _states(reader: _CardReader) -> Iterator[_Finding]:
    yield from (finding for path, finding in _FLAGS.items() if reader.flag(path))
    for path, (code, subject, known, otherwise) in _STATES.items():
        if (value := reader.values.get(path)) and (severity := known.get(value.lower(), otherwise)) is not HEALTHY:
            yield code, UNKNOWN if "permission" in value.lower() else severity, f'{subject} is "{value}"'
    heat, limit = reader.number("temperature/gpu_temp"), reader.number("temperature/gpu_temp_slow_threshold")
    if 0 < limit <= heat:
        yield "temperature", DEGRADED, f"it is at {heat} C and slows down from {limit} C; check the cooling"


def _memory(reader: _CardReader) -> Iterator[_Finding]:
    recent, lifetime = _uncorrectable(reader, "volatile"), _uncorrectable(reader, "aggregate")
    if recent:
        yield "ecc-uncorrectable", FAILED, f"uncorrectable ECC errors since the driver loaded: {recent}; reset the GPU"
    elif lifetime:
        yield "ecc-history", HEALTHY, f"uncorrectable ECC errors in its life: {lifetime}, none since the driver loaded"
    causes = ("multiple_single_bit_retirement", "double_bit_retirement")
    pages = sum(reader.number(f"retired_pages/{cause}/retired_count") for cause in causes)
    if pages >= _RETIRED_PAGES_LIMIT:
        yield "retired-pages", FAILED, f"{pages} pages are retired, and spares are running out; replace the GPU"
    elif pages:
        yield "retired-pages", HEALTHY, f"retired pages: {pages}"
    if rows := sum(reader.number(f"remapped_rows/remapped_row_{cause}") for cause in ("corr", "unc")):
        yield "remapped-rows", HEALTHY, f"remapped rows: {rows}"


def _uncorrectable(reader: _CardReader, period: str) -> int:
    """Count the uncorrectable ECC errors of a period.

    Up to Volta the counters are `double_bit`, with a total. Later ones are `sram_` and `dram_uncorrectable`.
    """
    counts = {path: reader.number(path) for path in reader.values if _is_counter(path, period)}
    total = counts.pop(f"ecc_errors/{period}/double_bit/total", 0)
    return max(total, sum(count for path, count in counts.items() if "uncorrectable" in path or "double_bit" in path))


def _is_counter(path: str, period: str) -> bool:
    return path.startswith(f"ecc_errors/{period}/") and ("correctable" in path or "_bit" in path)


def _modes(reader: _CardReader) -> Iterator[_Finding]:
    for mode in ("ecc", "mig"):
        now, later = (reader.flag(f"{mode}_mode/{when}_{mode}") for when in ("current", "pending"))
        if None not in (now, later) and now != later:
            yield f"{mode}-pending", DEGRADED, f"{mode.upper()} turns {'on' if later else 'off'} at the next reset"


def _mig_layout(on: bool | None, count: int, wanted: tuple[str, ...], listed: list[str] | None) -> Iterator[_Finding]:
    expected = f"expected {', '.join(wanted) or 'it off'}"
    if bool(on) != bool(wanted):
        yield "mig-layout", FAILED, f"MIG is {'not offered' if on is None else 'on' if on else 'off'}; {expected}"
    elif wanted and listed is not None:
        if sorted(map(_size, listed)) != sorted(map(_size, wanted)):
            yield "mig-layout", FAILED, f"the MIG devices are {', '.join(listed) or 'none'}; {expected}"
    elif wanted and count != len(wanted):
        yield "mig-layout", FAILED, f"it has {count} MIG devices; {expected}"
    elif wanted:
        yield "mig-layout", UNKNOWN, "only `nvidia-smi -L` names MIG profiles, and there is no listing of this GPU"


def _size(profile: str) -> str:
    """Return a MIG profile without a suffix such as `+me`, which adds engines and which a listing need not show."""
    return re.split(r"[+-]", profile.lower())[0]


def _unreadable(values: dict[str, str]) -> Iterator[_Finding]:
    text = " ".join(values.values()).lower()
    if "gpu is lost" in text:
        yield "gpu-lost", FAILED, "the GPU is lost; power-cycle the host"
    elif "requires reset" in text:
        yield "reset-needed", FAILED, "the GPU must be reset"
    elif values:
        path, value = next(iter(values.items()))
        more = f", and {len(values) - 1} more values cannot be read" if len(values) > 1 else ""
        yield "unreadable", UNKNOWN, f'{path} is "{value}"{more}'
