"""Input from a client that holds no connection: the call returns a question, and comes again."""

import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio

from mcploom.concurrency import Signal
from mcploom.errors import (
    InvalidParamsError,
    InvalidValueError,
    OverloadedError,
    ToolError,
    URLElicitationRequiredError,
)
from mcploom.jsonrpc import Wire
from mcploom.server.failures import is_cancellation
from mcploom.server.forms import ELICIT
from mcploom.server.request import INPUT_REQUIRED, Handler, Request, prepare_question
from mcploom.server.sealing import seal, unseal

if TYPE_CHECKING:
    from mcploom.server.service import Service


class Rounds:
    def __init__(self, service: "Service") -> None:
        self._service = service
        self._parked: dict[str, Call] = {}
        methods = service.core.protocol.methods.values()
        self._input_capabilities = {each.capability[0] for each in methods if each.embedded}

    async def resolve(self, request: Request) -> Wire:
        core, method = self._service.core, request.route.method
        if method is None or not method.needs_input:
            return await core.dispatch(request)
        try:
            if (ticket := self._restore(request)) is not None:
                result = await self._follow(self._resume(ticket, request), request)
            elif not self._input_capabilities.isdisjoint(request.capabilities) and (
                core.middleware or request.route.may_ask(request)
            ):
                result = await self._follow(Call(request), request)
            else:
                result = await core.dispatch(request)
        except URLElicitationRequiredError as error:
            # Only the handshake revisions have this error.
            asked = {
                str(n): {"method": ELICIT, "params": p} for n, p in enumerate(error.data["elicitations"])
            }
            result = {"resultType": INPUT_REQUIRED, "inputRequests": asked}
        return self._sealed(request, result) if result.get("resultType") == INPUT_REQUIRED else result

    def _restore(self, request: Request) -> str | None:
        """Opens the state of the last round. Returns the ticket of the parked call, if there is one."""
        if request.params.get("inputResponses") is not None:
            request.personal = True
        if (sealed := request.params.get("requestState")) is None:
            return None
        state = unseal(request, self._service.without_holder(sealed))
        request.personal = True
        request.answers = state.get("answers", {})
        request.replace_params({"requestState": state.get("own")})
        return state.get("ticket")

    def _resume(self, ticket: str, request: Request) -> "Call":
        call = self._parked.get(ticket)
        if call is None:
            raise InvalidParamsError("The call that this requestState belongs to is over. Make it again")
        if call.request.scopes:
            request.require_scopes(call.request.scopes)
        del self._parked[ticket]
        call.resume(request)
        return call

    async def _follow(self, call: "Call", request: Request) -> Wire:
        """Waits for the call's result or its next question."""
        try:
            result = await call.outcome()
            request.personal, request.answers = call.request.personal, call.request.answers
            if result is not None:
                return result
            if len(self._parked) >= self._service.limits.max_parked:
                raise OverloadedError("Too many calls are waiting for input (Limits.max_parked)")
        except BaseException:
            call.cancel()
            raise
        # A ticket works once, so a repeated retry cannot answer the next question.
        ticket = secrets.token_urlsafe(16)
        self._parked[ticket] = call
        call.park(lambda: self._parked.pop(ticket, None))
        return _Parked(resultType=INPUT_REQUIRED, inputRequests={call.key: call.question}, ticket=ticket)

    def _sealed(self, request: Request, result: Wire) -> Wire:
        if isinstance(result, _Parked):
            state = seal(request, {"ticket": result.pop("ticket")})
            return {**result, "requestState": self._service.held_here(state)}
        return self._carried(request, {**result, "inputRequests": open_questions(request, result)})

    def _carried(self, request: Request, result: Wire) -> Wire:
        state: Wire = {"answers": request.answers} if request.answers else {}
        if result.get("requestState") is not None:
            state["own"] = result["requestState"]
        return {**result, "requestState": seal(request, state)} if state else result


class _Parked(Wire):
    """Tells our own result from one that a handler made."""


def open_questions(request: Request, result: Wire) -> Wire:
    """The questions of an `InputRequiredResult`, each of them one that this client can answer."""
    questions = result.get("inputRequests") or {}
    if not questions and result.get("requestState") is None:
        raise InvalidValueError("An InputRequiredResult needs input_requests or a request_state")
    return {key: prepare_question(request, question) for key, question in questions.items()}


async def ask_until_complete(request: Request, run: Handler) -> Wire:
    """For a caller who can be asked directly: plays the rounds that its client would otherwise play."""
    assert request.ask is not None
    for _ in range(request.service.limits.max_input_rounds + 1):
        result = await run(request)
        if result.get("resultType") != INPUT_REQUIRED:
            return result
        questions = open_questions(request, result)
        responses = {key: await request.ask(request, question) for key, question in questions.items()}
        request.replace_params({"inputResponses": responses, "requestState": result.get("requestState")})
    raise ToolError("The call came back for input too often (Limits.max_input_rounds)")


class Call:
    """A handler in a task of its own, so that it can outlive the request that started it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.question: Wire | None = None
        self.key = ""
        self._asked = 0
        self._turn: anyio.Lock | None = None
        self._response: Wire = {}
        self._result: Wire | None = None
        self._error: BaseException | None = None
        self._changed = Signal()
        self._unpark: Callable[[], object] | None = None
        request.ask = self._ask
        self._scope = request.service.background.spawn(self._run)

    async def _run(self) -> None:
        try:
            await self._serve()
            # A call that stopped waiting keeps its outcome for the retry, or its body would be run again.
            while self._unpark is not None:
                await self._changed.wait()
        finally:
            if self._unpark is not None:
                self._unpark()

    async def _serve(self) -> None:
        try:
            self._result = await self.request.service.core.dispatch(self.request)
        except BaseException as error:
            if is_cancellation(error):
                self._error = InvalidParamsError("The call was stopped while it waited. Make it again")
                raise
            self._error = error
        finally:
            self.request.silent = True
            self._changed.notify()

    async def _ask(self, request: Request, question: Wire) -> Wire:
        self._turn = self._turn or anyio.Lock()
        async with self._turn:
            self._asked += 1
            self.key, self.question = f"input_{self._asked}", question
            self._changed.notify()
            try:
                while self.question is not None:
                    await self._changed.wait()
            finally:
                self.question = None
            return self._response

    async def outcome(self) -> Wire | None:
        """The result, or None when there is a question."""
        while self._result is None and self._error is None and self.question is None:
            await self._changed.wait()
        if self._error is not None:
            raise self._error
        return self._result

    def park(self, unpark: Callable[[], object]) -> None:
        self._unpark = unpark
        self.request.silent = True
        self._scope.deadline = anyio.current_time() + self.request.service.limits.input_timeout

    def resume(self, retry: Request) -> None:
        """From here on the call speaks to the retry's caller. Without its answer, it asks again."""
        request = self.request
        request.id, request.channel, request.meta = retry.id, retry.channel, retry.meta
        request.silent, self._unpark = self._result is not None or self._error is not None, None
        self._scope.deadline = float("inf")
        if (response := (retry.params.get("inputResponses") or {}).get(self.key)) is not None:
            self._response, self.question = response, None
        self._changed.notify()

    def cancel(self) -> None:
        self.request.cancelled = self.request.silent = True
        self._scope.cancel()
