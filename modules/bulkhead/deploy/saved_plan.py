"""The engine's plans for a lab's stacks, with what they were made from."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from bulkhead.deploy.program import Program
from bulkhead.deploy.state import State
from bulkhead.errors import BulkheadError, InputError
from bulkhead.files import open_text, write_atomically
from bulkhead.spec.load import LabFile

FORMAT_VERSION = 1
MAX_BYTES = 512 * 2**20


@dataclass(frozen=True)
class SavedPlan:
    lab: str
    code: str
    states: Mapping[str, str]
    """Digests, as `lab` and `code` are. A stack that is not deployed has none."""
    plans: Mapping[str, Any]
    version: int = FORMAT_VERSION

    @classmethod
    def of(cls, lab_file: LabFile, states: Iterable[State], plans: Mapping[str, Any]) -> Self:
        digests = {each.stack: each.digest for each in states}
        return cls(_digest(lab_file.text), Program.of(lab_file.path).digest(), digests, plans)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as stream:
                raw = stream.read(MAX_BYTES)
            fields = json.load(open_text(raw))
            if fields["version"] > FORMAT_VERSION:
                raise InputError(f"{path}: a newer Bulkhead saved this plan; upgrade bulkhead-lab")
            return cls(fields["lab"], fields["code"], dict(fields["states"]), dict(fields["plans"]))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; name a plan that you can read") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            advice = "save one with `bulkhead preview --engine --save-plan FILE`"
            raise InputError(f"{path}: this is not a whole plan of up to {MAX_BYTES >> 20} MiB; {advice}") from None

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps(asdict(self)))

    def check(self, lab_file: LabFile, states: Iterable[State]) -> None:
        now = self.of(lab_file, states, {})
        stacks = [name for name in sorted({*self.states, *now.states}) if self.states.get(name) != now.states.get(name)]
        moved = ["the lab file"] * (now.lab != self.lab) + ["the code"] * (now.code != self.code)
        if moved := moved + [f"the state of {name}" for name in stacks]:
            raise BulkheadError(
                f"{' and '.join(moved)} changed after the plan was saved, so nothing was done; preview again"
            )

    def ends(self, stack: str, urn: str) -> bool:
        """Whether the plan deletes or replaces a resource. It was saved only if that loss had been allowed."""
        planned = self.plans.get(stack, {}).get("steps", {}).get("resourcePlans", {})
        return not {"delete", "replace"}.isdisjoint(planned.get(urn, {}).get("steps", ()))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
