"""What is wrong with a lab file, and where."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from bulkhead.errors import InputError

KeyPath = tuple[str | int, ...]

_SHOWN = 20


@dataclass(frozen=True)
class Finding:
    """A rule's complaint about the value at `path`. A warning does not stop the lab from deploying."""

    path: KeyPath
    message: str
    warning: bool = False


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class BadLabError(InputError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = sorted(set(problems))
        lines = [str(problem) for problem in self.problems[:_SHOWN]]
        if len(self.problems) > _SHOWN:
            lines.append(f"and {len(self.problems) - _SHOWN} more")
        super().__init__("\n".join(lines))

    def details(self) -> dict[str, object]:
        return {"valid": False, "problems": [asdict(problem) for problem in self.problems]}
