"""The merged message types of every revision."""

from mcploom_protocol.types import *  # noqa: F403
