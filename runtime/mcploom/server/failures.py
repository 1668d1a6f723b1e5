"""What a caller is told when a handler raises."""

import asyncio
import math
import secrets
from contextlib import suppress

import anyio

from mcploom.concurrency import logger
from mcploom.errors import InternalError, ProtocolError, ResourceNotFoundError, ToolError
from mcploom.jsonrpc import Wire
from mcploom.server.request import Request


def is_cancellation(error: BaseException) -> bool:
    """Whether this task is being cancelled. A handler may also let another task's cancellation escape."""
    if isinstance(error, GeneratorExit):
        # Closing a coroutine raises it anew in each frame. One from further down is a handler's own.
        return error.__traceback__ is None or error.__traceback__.tb_next is None
    cancelled = anyio.get_cancelled_exc_class()
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_cancellation, error.exceptions))
    if not isinstance(error, cancelled):
        return False
    if cancelled is not asyncio.CancelledError or anyio.current_effective_deadline() == -math.inf:
        return True
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def explain(request: Request, error: BaseException) -> Wire | ProtocolError:
    """A tool's failure is a result, for the model to read. Any other is a JSON-RPC error."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    protocol = request.service.core.protocol
    if isinstance(error, ResourceNotFoundError):
        return ProtocolError(request.revision.resource_not_found, error.message, error.data)
    if isinstance(error, protocol.protocol_errors) and not getattr(error, "from_peer", False):
        return error
    is_meant = isinstance(error, (ToolError, *protocol.projection_errors))
    try:
        text = str(error).encode(errors="replace").decode() if is_meant else _concealed(request, error)
    except Exception as failure:
        text = _concealed(request, failure)
    if request.name == "tools/call":
        return {"content": [{"type": "text", "text": text}], "isError": True}
    return InternalError(text)


def _concealed(request: Request, error: BaseException) -> str:
    """Logs the error, and gives what the caller may be told of it."""
    reference = secrets.token_hex(6)
    subject = f"{request.name} {request.params.get('name', '')!r}".removesuffix(" ''")
    _log(error, "%s failed (reference %s)", subject, reference)
    return f"Internal error. The server's log has the cause, under the reference {reference}."


def unusable_result(error: Exception) -> ToolError:
    """The author's fault, so it is logged too. Its text names places and never values."""
    _log(error.__cause__, "A handler's result cannot be sent: %s", error)
    return ToolError(f"The result cannot be sent: {error}")


def _log(cause: BaseException | None, message: str, *args: object) -> None:
    # The caller is answered even if a handler has closed stderr, or a log handler raises.
    with suppress(Exception):
        logger.error(message, *args, exc_info=cause)
