"""The result of a comparison."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from mcploom_codegen.diff.rules import Finding

Kind = Literal["tool", "prompt", "resource", "template", "protocol", "method", "capability", "error", "type"]
CLIENTS, SERVERS = "clients", "servers"


@dataclass(frozen=True)
class Change:
    rule: str
    kind: Kind  # of the subject
    subject: str
    message: str
    breaks: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    also: tuple[str, ...] = ()  # other types that inherit this change
    sites: tuple[tuple[str, str], ...] = ()  # each protocol type that it touches, with a field's key or ""
    texts: tuple[str, str] | None = None  # the old and the new wording, where that is what changed

    @classmethod
    def of(
        cls, finding: Finding, kind: Kind, subject: str, steps: Iterable[str], breaks: Iterable[str]
    ) -> "Change":
        return cls(
            finding.rule,
            kind,
            subject,
            finding.message,
            tuple(sorted(breaks)),
            tuple(steps),
            texts=finding.texts,
        )

    @property
    def path(self) -> str:
        """Where in the subject, such as `input.labels[].name`."""
        return "".join(
            step if step.startswith("[") or not i else f".{step}" for i, step in enumerate(self.steps)
        )

    def to_wire(self) -> dict[str, object]:
        message = f"{self.message}; also in {', '.join(self.also)}" if self.also else self.message
        return {
            "rule": self.rule,
            "subject": self.subject,
            "path": self.path,
            "message": message,
            "breaks": list(self.breaks),
        }


@dataclass(frozen=True)
class CodeChange:
    """A generated class or method. A side that lacks it has no text."""

    name: str
    old: str
    new: str


@dataclass(frozen=True)
class Use:
    """A place in a user's project that a change touches."""

    file: str
    line: int
    name: str
    change: Change
    advice: str


@dataclass(frozen=True)
class Report:
    old: str
    new: str
    changes: Sequence[Change]
    code: Sequence[CodeChange] | None = None
    uses: Sequence[Use] | None = None
    unread: Sequence[str] = ()  # a line for each file that the scan had to leave out

    @property
    def breaking(self) -> list[Change]:
        return [change for change in self.changes if change.breaks]
