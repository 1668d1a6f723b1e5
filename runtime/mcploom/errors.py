"""Every exception that mcploom raises, in one tree under `MCPError`."""

from collections.abc import Sequence
from typing import ClassVar

from mcploom_protocol.errors import (
    HeaderMismatchError,
    InternalError,
    InvalidParamsError,
    InvalidRequestError,
    MCPError,
    MethodNotFoundError,
    MissingRequiredClientCapabilityError,
    ParseError,
    ProjectionError,
    ProtocolError,
    UnsupportedProtocolVersionError,
    URLElicitationRequiredError,
)

__all__ = [
    "AuthError",
    "CallDeniedError",
    "CallTimeoutError",
    "ConfigError",
    "DefinitionError",
    "HTTPStatusError",
    "HeaderMismatchError",
    "InputDeclinedError",
    "InsufficientScopeError",
    "InternalError",
    "InvalidParamsError",
    "InvalidRequestError",
    "InvalidResponseError",
    "InvalidValueError",
    "LimitError",
    "MCPError",
    "MethodNotFoundError",
    "MissingRequiredClientCapabilityError",
    "OverloadedError",
    "ParseError",
    "ProjectionError",
    "ProtocolError",
    "ResourceNotFoundError",
    "SchemaError",
    "ServerExitedError",
    "TaskCancelledError",
    "ToolError",
    "TransportError",
    "URLElicitationRequiredError",
    "UnsupportedProtocolVersionError",
]


class ToolError(MCPError):
    """A tool failed. Unlike that of any other exception, its text is sent to the model."""


class InputDeclinedError(ToolError):
    """The user declined or dismissed a question that the call cannot do without."""


class CallDeniedError(ToolError):
    """A host's `approve` callback refused a call, which was not sent."""


class ResourceNotFoundError(InvalidParamsError):
    """No resource has this URI. Each revision gets the error code that it specifies."""

    def __init__(self, uri: str) -> None:
        super().__init__(f"Resource not found: {uri}", {"uri": uri})


class OverloadedError(ProtocolError):
    """The server is at a limit of load or rate. The same request may succeed later."""

    # The specification asks for codes of our own to lie outside JSON-RPC's reserved range.
    CODE: ClassVar[int] = -31429

    def __init__(self, message: str, retry_after: float = 1) -> None:
        super().__init__(self.CODE, message, {"retryAfterMs": round(retry_after * 1000)})
        self.retry_after = retry_after


class InsufficientScopeError(ProtocolError):
    """The caller's token lacks a scope. Over HTTP this becomes a 403 with a step-up challenge."""

    CODE: ClassVar[int] = -31403

    def __init__(self, scopes: Sequence[str]) -> None:
        super().__init__(self.CODE, f"This needs the scopes: {' '.join(scopes)}", {"scopes": list(scopes)})
        self.scopes = tuple(scopes)


class DefinitionError(MCPError, TypeError):
    """A tool, resource, prompt or setting cannot be served as it is written."""


class ConfigError(MCPError, ValueError):
    """A host's config, or one server's entry in it, cannot be used."""


class SchemaError(MCPError, ValueError):
    """A JSON Schema is invalid, refers to another document, or is too costly to apply."""


class InvalidValueError(MCPError, ValueError):
    """A value does not fit its schema, or JSON cannot carry it. The message says where."""


class LimitError(MCPError):
    """Something passed a bound in `Limits`. The message names the setting."""


class TransportError(MCPError):
    """The peer could not be reached, or the connection ended before the answer came."""


class HTTPStatusError(TransportError):
    """The server answered with an HTTP error that holds no JSON-RPC error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class ServerExitedError(TransportError):
    """The server's process ended. `stderr` holds its last lines."""

    def __init__(self, message: str, exit_code: int | None, stderr: str) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.stderr = stderr


class CallTimeoutError(MCPError, TimeoutError):
    """A call passed its deadline, and was cancelled."""


class TaskCancelledError(MCPError):
    """A task that was waited for ended as cancelled."""


class InvalidResponseError(MCPError):
    """The peer's answer breaks the protocol, or the tool's own output schema."""


class AuthError(MCPError):
    """Signing in failed, or is needed and cannot be done here."""
