"""A generated package, as the runtime sees it."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, get_args

import mcploom_protocol
from mcploom.errors import DefinitionError, ProjectionError, ProtocolError
from mcploom.jsonrpc import Wire
from mcploom_protocol import errors as own_errors
from mcploom_protocol.table import Method, Revision

if TYPE_CHECKING:
    from mcploom_protocol import types as own_types

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

LIST_CHANGES = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
}
"""Each list's notification, and the key of a subscription filter that asks for it."""
RESOURCE_UPDATED = "notifications/resources/updated"


class Protocol:
    """The tables and classes of `mcploom_protocol`, or of a package generated under another name."""

    if TYPE_CHECKING:
        types = own_types

    def __init__(self, package: ModuleType) -> None:
        if not hasattr(package, "REVISIONS"):
            raise DefinitionError(f"protocol= takes a package made by `mcploom generate`, not {package!r}")
        self.package = package
        self.names: tuple[str, ...] = package.REVISIONS
        """The revisions, oldest first."""
        self.methods: Mapping[str, Method] = package.METHODS
        self.types = import_module(f"{package.__name__}.types")
        self._errors: Any = import_module(f"{package.__name__}.errors")
        self._revisions: dict[str, Revision] = {}
        self._kinds: dict[Any, str | None] = {}
        self.protocol_errors: tuple[type[ProtocolError], ...] = (ProtocolError, self._errors.ProtocolError)
        """For `except`: a handler may raise the package's own classes or mcploom's."""
        self.projection_errors: tuple[type[ProjectionError], ...] = (
            ProjectionError,
            self._errors.ProjectionError,
        )

    def revision(self, name: object) -> Revision | None:
        if name not in self.names:
            return None
        assert isinstance(name, str)
        if name not in self._revisions:
            self._revisions[name] = self.package.revision(name)
        return self._revisions[name]

    def newest(self, *, handshake: bool) -> Revision | None:
        """The newest revision of an era."""
        revisions = map(self.revision, reversed(self.names))
        return next((each for each in revisions if each and each.handshake == handshake), None)

    def error(self, wire: Wire) -> ProtocolError:
        """A peer's error as an exception, which both the package's class and mcploom's will catch."""
        error: ProtocolError = self._errors.ProtocolError.from_wire(wire)
        if self._errors is not own_errors:
            classes: list[Any] = [type(error), type(ProtocolError.from_wire(wire))]
            error.__class__ = _both(*classes)
        # A server that lets it escape from a handler must not pass it on as its own.
        vars(error)["from_peer"] = True
        return error

    def module(self, name: str) -> Any:
        return import_module(f"{self.package.__name__}.{name}")

    def bind(self, stubs: type, send: Callable[..., Any]) -> Any:
        """An instance of a generated stub class that sends through `send`."""
        return _sending_through(stubs)(send)

    @cached_property
    def content_kinds(self) -> frozenset[str]:
        """The names of the models that are content blocks."""
        return frozenset(each.__name__ for each in get_args(self.types.ContentBlock))

    def kind_of(self, cls: Any) -> str | None:
        """The name of the generated model that `cls` is or extends."""
        if not (isinstance(cls, type) and hasattr(cls, "to_wire")):
            return None
        if cls not in self._kinds:
            homes = (f"{self.package.__name__}.", f"{mcploom_protocol.__name__}.")
            names = (each.__name__ for each in cls.__mro__ if each.__module__.startswith(homes))
            self._kinds[cls] = next(names, None)
        return self._kinds[cls]


@cache
def _sending_through(stubs: type) -> type:
    def initialize(self: Any, send: Callable[..., Any]) -> None:
        self._send = send

    return type(stubs.__name__, (stubs,), {"__init__": initialize, "_send": None})


@cache
def _both(theirs: type, ours: type) -> type:
    return type(theirs.__name__, (theirs, ours), {})


@cache
def load_protocol(package: ModuleType | None) -> Protocol:
    return Protocol(package or mcploom_protocol)
