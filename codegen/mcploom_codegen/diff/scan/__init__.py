"""Finds the places in a project that a change touches, by following its imports and types."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff.report import Change, Use
from mcploom_codegen.diff.scan.project import Project

if TYPE_CHECKING:
    from mcploom_codegen.diff.protocols import Protocol


def find_uses(
    path: Path, changes: Sequence[Change], old: "Contract | Protocol", new: "Contract | Protocol"
) -> tuple[list[Use], list[str]]:
    """The uses, and a line for each file that could not be read."""
    if isinstance(old, Contract):
        from mcploom_codegen.diff.scan.servers import ServerUses

        servers = ServerUses(changes, old)
        project = Project(path, servers.library, servers.operation)
    else:
        from mcploom_codegen.diff.scan.revisions import RevisionUses

        assert not isinstance(new, Contract)
        uses_of_types = RevisionUses(changes, old.model, new.model, is_extension=old.extension is not None)
        project = Project(path, uses_of_types.library, lambda method: ())
    return list(project.uses()), project.unread
