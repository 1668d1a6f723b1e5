"""Asking the user: a Python type as a form, and the filled form as that type."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args, get_origin

from pydantic_core import ValidationError

from mcploom.errors import DefinitionError, InvalidParamsError, InvalidValueError
from mcploom.jsonrpc import Wire, describe, dump
from mcploom.protocol import load_protocol
from mcploom.schemas import Validator
from mcploom.server.functions.repair import repairer_of
from mcploom.server.functions.shape import Shape, shape_of

T = TypeVar("T")

ELICIT = "elicitation/create"
_LONE_FIELD = "value"


@dataclass(frozen=True)
class Ask:
    """Marks a parameter that the user fills in before the body starts: `Annotated[T, Ask("Sure?")]`.

    `message` may be a function, which receives the call's other arguments by name. If the user does not
    answer, a `T | None` parameter is None, and any other fails the call.
    """

    message: str | Callable[..., str]

    def message_for(self, arguments: Wire) -> str:
        if isinstance(self.message, str):
            return self.message
        return self.message(**{name: arguments[name] for name in self.needs})

    @property
    def needs(self) -> list[str]:
        """The arguments that the message is made from."""
        return [] if isinstance(self.message, str) else list(inspect.signature(self.message).parameters)


@dataclass(frozen=True)
class Accepted(Generic[T]):
    """The user filled in the form. It is true in an `if`, unless the whole answer is False."""

    data: T
    action: Literal["accept"] = "accept"

    def __bool__(self) -> bool:
        return self.data is not False


@dataclass(frozen=True)
class Declined:
    """The user said no, or dismissed the question. It is false in an `if`."""

    action: Literal["decline", "cancel"]
    data: None = None

    def __bool__(self) -> Literal[False]:
        return False


class Form:
    def __init__(self, answer: Any) -> None:
        """`answer` is a record of simple fields, one simple type, a JSON Schema, or None for no fields."""
        self._shape: Shape | None = None
        self._lone = False
        if answer is None or isinstance(answer, dict):
            self._schema: Wire = answer or {"type": "object", "properties": {}}
            self._validator = Validator(answer) if answer else None
        else:
            self._shape = shape_of(_without_ask(answer))
            schema = self._shape.input_schema
            self._lone = "properties" not in schema
            fields = {_LONE_FIELD: schema} if self._lone else schema["properties"]
            self._schema = {"type": "object", "properties": {k: _as_field(v) for k, v in fields.items()}}
            self._schema["required"] = [_LONE_FIELD] if self._lone else schema.get("required", [])
        self._repairer = repairer_of(self._schema)
        for name, field in self._schema.get("properties", {}).items():
            try:
                alone = {"message": "", "requestedSchema": {"type": "object", "properties": {name: field}}}
                load_protocol(None).methods[ELICIT].parse_params(alone)
            except ValidationError:
                raise DefinitionError(
                    f"a form cannot ask for {name!r}: its fields are text, numbers, booleans, dates, "
                    "and one or several choices among strings"
                ) from None

    def question(self, message: str) -> Wire:
        params = {"mode": "form", "message": message, "requestedSchema": self._schema}
        return {"method": ELICIT, "params": params}

    def read(self, response: Wire) -> Accepted[Any] | Declined:
        """Raises `InvalidParamsError` for an answer that does not fit."""
        if response.get("action") in ("decline", "cancel"):
            return Declined(response["action"])
        try:
            if response.get("action") != "accept":
                raise InvalidValueError("it is not the answer to a form")
            return Accepted(self._load(self._repairer.repair(response.get("content") or {})))
        except (ValidationError, InvalidValueError) as error:
            reason = describe(error) if isinstance(error, ValidationError) else error
            raise InvalidParamsError(f"The user's answer does not fit the form: {reason}") from None

    def _load(self, content: Wire) -> Any:
        if self._shape is not None:
            # The form did not forbid other keys, so they are no fault.
            known = {key: value for key, value in content.items() if key in self._schema["properties"]}
            return self._shape.validator.validate_json(dump(known.get(_LONE_FIELD) if self._lone else known))
        if self._validator is None:
            return None
        self._validator.check(content)
        return content


def form_of(answer: Any) -> Form:
    return _form_of_class(answer) if isinstance(answer, type) else Form(answer)


@lru_cache(maxsize=1024)
def _form_of_class(answer: type) -> Form:
    return Form(answer)


def _without_ask(hint: Any) -> Any:
    if get_origin(hint) is not Annotated:
        return hint
    kept = [each for each in get_args(hint) if not isinstance(each, Ask)]
    return Annotated[tuple(kept)] if len(kept) > 1 else kept[0]


def _as_field(schema: Wire) -> Wire:
    """Forms know `enum` and not `const`."""
    if "const" in schema:
        return {"enum": [schema["const"]], **{key: schema[key] for key in schema if key != "const"}}
    return {**schema, "items": _as_field(schema["items"])} if "items" in schema else schema
