"""Where the embedded models and templates are."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parent


def checkout() -> Path | None:
    """The root of the checkout that this copy runs from, or None for an installed wheel."""
    return None if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent.parent


def asset_folder(name: Literal["schema", "templates"]) -> Path:
    return (checkout() or _PACKAGE) / name
