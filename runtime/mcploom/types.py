"""The merged message types of every revision. Each is defined when it is first used."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcploom_protocol.types import *  # noqa: F403
else:
    from mcploom_protocol.types import __all__, __dir__, __getattr__  # noqa: F401
