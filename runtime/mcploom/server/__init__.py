"""The server. A request goes transport, `service`, `handshake` or `rounds`, `core`, then a feature."""

from mcploom.server.context import CallNext, Context
from mcploom.server.features.content import Audio, Image
from mcploom.server.features.tools import Header
from mcploom.server.forms import Accepted, Ask, Declined
from mcploom.server.ratelimit import RateLimit
from mcploom.server.server import Server

__all__ = [
    "Accepted",
    "Ask",
    "Audio",
    "CallNext",
    "Context",
    "Declined",
    "Header",
    "Image",
    "RateLimit",
    "Server",
]
