"""The user's callbacks: answers to a server's questions, in either era, and its log messages."""

import asyncio
import inspect
import logging
import os
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import anyio.to_thread
from pydantic import ValidationError

from mcploom import types
from mcploom.client.wire import to_wire
from mcploom.concurrency import Background
from mcploom.errors import InvalidParamsError, InvalidValueError, MethodNotFoundError
from mcploom.jsonrpc import Wire, describe
from mcploom.limits import Limits
from mcploom.schemas import Validator
from mcploom_protocol.table import Revision

logger = logging.getLogger("mcploom.client")

T = TypeVar("T")
Soon: TypeAlias = T | Awaitable[T]
OnElicit: TypeAlias = Callable[[types.ElicitRequestParams], Soon[types.ElicitResult | Mapping[str, Any]]]
OnSample: TypeAlias = Callable[
    [types.CreateMessageRequestParams], Soon[types.CreateMessageResult | Mapping[str, Any]]
]
OnLog: TypeAlias = Callable[[types.LoggingMessageNotificationParams], object]
RootList: TypeAlias = Iterable[types.Root | Mapping[str, Any] | str | os.PathLike[str]]
Roots: TypeAlias = RootList | Callable[[], Soon[RootList]]

_ELICIT, _SAMPLE, _ROOTS = "elicitation/create", "sampling/createMessage", "roots/list"
_OPTIONS = {_ELICIT: "on_elicit=", _SAMPLE: "on_sample=", _ROOTS: "roots="}


class Callbacks:
    def __init__(
        self,
        on_elicit: OnElicit | None,
        on_sample: OnSample | None,
        roots: Roots | None,
        on_log: OnLog | None,
        limits: Limits,
    ) -> None:
        self.capabilities: Wire = {}
        """What these callbacks can do, and nothing more."""
        self._answers: dict[str, Callable[[Any], Any]] = {}
        if on_elicit is not None:
            self.capabilities["elicitation"] = {"form": {}, "url": {}}
            self._answers[_ELICIT] = on_elicit
        if on_sample is not None:
            self.capabilities["sampling"] = {}
            self._answers[_SAMPLE] = on_sample
        if roots is not None:
            self.capabilities["roots"] = {"listChanged": True}
            self._answers[_ROOTS] = self._list_roots
            if isinstance(roots, str | os.PathLike):
                roots = [roots]
            # A list is kept as it is, so that its owner can change it. An iterator would run dry.
            self._roots = roots if callable(roots) or isinstance(roots, list) else list(roots)
        self._on_log = on_log
        self._logs: deque[Awaitable[Any]] = deque(maxlen=limits.max_backlog)
        self._logging = Background()

    async def answer(self, revision: Revision, name: str, params: Wire) -> Wire:
        """The answer to a request from the server. A callback's own exception comes out as itself."""
        method, callback = revision.methods.get(name), self._answers.get(name)
        if method is None or callback is None:
            hint = f": the client was given no {_OPTIONS[name]}" if method and name in _OPTIONS else ""
            raise MethodNotFoundError(f"The server asked for {name}, which cannot be answered{hint}")
        try:
            question = method.parse_params(params)
        except ValidationError as error:
            raise InvalidParamsError(f"The server's {name} is malformed: {describe(error)}") from None
        answer = to_wire(await run_callback(callback, question))
        try:
            method.parse_result(answer)
        except ValidationError as error:
            raise InvalidValueError(f"{_OPTIONS[name]} gave a malformed answer: {describe(error)}") from None
        if (
            name == _ELICIT
            and answer["action"] == "accept"
            and hasattr(question, "requested_schema")
            and question.mode != "url"
        ):
            answer["content"] = _filled_form(params["requestedSchema"], answer.get("content") or {})
        return revision.project_result(name, answer)

    async def _list_roots(self, _: object) -> Wire:
        roots = await run_callback(self._roots) if callable(self._roots) else self._roots
        return {"roots": [_as_root(root) for root in roots]}

    def log(self, params: Any) -> None:
        if self._on_log is None:
            return
        try:
            pending = self._on_log(params)
        except Exception:
            logger.exception("on_log failed")
            return
        if inspect.isawaitable(pending):
            self._logs.append(pending)
            if not self._logging:
                self._logging.spawn(self._await_logs)

    async def _await_logs(self) -> None:
        """One at a time, so that an async callback sees messages in their order."""
        while self._logs:
            try:
                await self._logs.popleft()
            except Exception:
                logger.exception("on_log failed")

    async def aclose(self) -> None:
        await self._logging.join(0.5)
        await self._logging.aclose()


async def run_callback(callback: Callable[..., Any], *args: Any) -> Any:
    """A plain function runs in a thread: it may well wait for a person."""
    try:
        if inspect.iscoroutinefunction(callback):
            return await callback(*args)
        outcome = await anyio.to_thread.run_sync(callback, *args, abandon_on_cancel=True)
        return await outcome if inspect.isawaitable(outcome) else outcome
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise InvalidValueError("The callback gave no answer: what it waited for was cancelled") from error


def _as_root(root: Any) -> Any:
    if isinstance(root, str) and "://" in root:
        return {"uri": root}
    if isinstance(root, str | os.PathLike):
        path = Path(os.path.abspath(os.path.expanduser(root)))
        return {"uri": path.as_uri(), "name": path.name}
    return to_wire(root)


def _filled_form(schema: Wire, content: Wire) -> Wire:
    """An accepted form with the defaults of the fields that were left out, checked against its schema."""
    fields = schema.get("properties", {})
    defaults = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    filled = {**defaults, **content}
    try:
        Validator(schema).check(filled)
    except InvalidValueError as error:
        raise InvalidValueError(f"on_elicit= gave an answer that does not fit the form: {error}") from None
    return filled
