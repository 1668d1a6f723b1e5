"""An author's function, called with arguments from the wire."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from difflib import get_close_matches
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import anyio
from pydantic_core import ValidationError

from mcploom.errors import DefinitionError, InputDeclinedError, InvalidValueError, ToolError
from mcploom.jsonrpc import Wire, describe, dump
from mcploom.schemas import Validator
from mcploom.server.context import Context
from mcploom.server.forms import Accepted
from mcploom.server.functions.repair import Repairer, repairer_of
from mcploom.server.functions.signature import Signature
from mcploom.server.request import Request

if TYPE_CHECKING:
    from mcploom.server.core import Core

_MOST_FAULTS = 10


class Function:
    def __init__(
        self,
        core: "Core",
        function: Callable[..., Any],
        *,
        inline: bool = False,
        timeout: float | None = None,
        schema: Wire | None = None,
    ) -> None:
        """With `schema`, the arguments must fit it as well as the parameters' own types."""
        self.signature = signature = Signature(function)
        self.schema = signature.input_schema() if schema is None else schema
        self._core = core
        self._function = function
        self._threaded = not (inline or signature.is_async)
        self._timeout = timeout
        self._is_stated = schema is not None
        self._is_open = signature.takes_extras or any(p.shape.is_open for p in signature.parameters.values())
        self._required = {key for key, each in signature.parameters.items() if each.required}
        self._factories = {p.name: p.make_default for p in signature.parameters.values() if p.make_default}
        if schema is not None and (unfilled := self._required.difference(schema.get("properties", ()))):
            raise DefinitionError(f"{signature.name} needs {min(unfilled)!r}, which its schema does not have")
        if timeout is not None and (not timeout > 0 or (inline and not signature.is_async)):
            raise DefinitionError(f"The timeout of {signature.name} must be positive, and needs inline=False")

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.schema)

    @cached_property
    def _repairer(self) -> Repairer:
        return repairer_of(self.schema)

    def bind(self, arguments: Wire) -> Wire:
        """The keyword arguments. Raises `InvalidValueError`, which names each argument at fault."""
        if self._is_open:
            # A number such as 1e999 was read as infinity. Writing finds that quickest.
            dump(arguments)
        try:
            return self._load(arguments, repaired=False)
        except InvalidValueError:
            return self._load(self._repairer.repair(arguments), repaired=True)

    def _load(self, arguments: Wire, repaired: bool) -> Wire:
        if self._is_stated:
            self._validator.check(arguments)
        parameters = self.signature.parameters
        values, faults = {}, []
        for key, value in arguments.items():
            if (parameter := parameters.get(key)) is not None:
                validator = parameter.shape.validator
                try:
                    # A model in strict mode takes dates and nested models from JSON alone.
                    values[parameter.name] = (
                        validator.validate_json(dump(value)) if repaired else validator.validate_python(value)
                    )
                except ValidationError as error:
                    faults.append(describe(error, under=(key,)))
                except InvalidValueError:
                    faults.append(f"{key}: it holds a number that is too large for a float")
            elif self.signature.takes_extras and key not in self._injected:
                values[key] = value
            else:
                faults.append(f"{key[:100]}: there is no such argument.{suggestion(key, parameters)}")
            if len(faults) >= _MOST_FAULTS:
                break
        if not self._required <= arguments.keys():
            faults += [f"{key}: it is required" for key in sorted(self._required - arguments.keys())]
        if faults:
            raise InvalidValueError(" ".join(each if each[-1] in ".?" else f"{each}." for each in faults))
        for name, make_default in self._factories.items():
            if name not in values:
                values[name] = make_default()
        return values

    @cached_property
    def _injected(self) -> set[str | None]:
        """Names that a caller must not be able to fill through `**kwargs`."""
        signature = self.signature
        names = {signature.context, *(each.name for each in signature.questions)}
        names.update(each.name for each in signature.parameters.values())
        return names.difference(each.name for each in signature.positional)

    def gather_answers(self, request: Request, values: Wire) -> Wire:
        """Adds the user's answers to `values`, and returns the questions that are still open."""
        request.personal = True
        given = request.params.get("inputResponses") or {}
        unanswered = {}
        defaults = self.signature.defaults
        for question in self.signature.questions:
            name = question.name
            if (response := request.answers.get(name) or given.get(name)) is None:
                unanswered[name] = question.form.question(question.ask.message_for(defaults | values))
                continue
            answer = question.form.read(response)
            if not isinstance(answer, Accepted) and not question.optional:
                message = question.ask.message_for(defaults | values)
                raise InputDeclinedError(f"The user did not answer: {message}")
            request.answers = {**request.answers, name: response}
            values[name] = answer.data
        return unanswered

    async def call(self, request: Request, values: Wire) -> Any:
        if self._timeout is None:
            return await self._start(request, values)
        with anyio.move_on_after(self._timeout) as request.deadline:
            return await self._start(request, values)
        request.cancelled = True
        raise ToolError(f"The call passed its time limit of {self._timeout:g} s and was stopped")

    def _start(self, request: Request, values: Wire) -> Awaitable[Any]:
        signature = self.signature
        args = []
        for parameter in signature.positional:
            is_context = parameter.name == signature.context
            args.append(
                Context(request, self._core) if is_context else values.pop(parameter.name, parameter.default)
            )
        if signature.context and all(each.name != signature.context for each in signature.positional):
            values[signature.context] = Context(request, self._core)
        if signature.is_async:
            started: Awaitable[Any] = self._function(*args, **values)
            return started
        return self._run_plain(request, partial(self._function, *args, **values))

    async def _run_plain(self, request: Request, body: Callable[[], Any]) -> Any:
        result = await request.service.threads.run(body) if self._threaded else body()
        # A plain decorator may hide an async function.
        return await result if inspect.iscoroutine(result) else result


def suggestion(name: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(name[:128], list(known), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
