"""Reads a function's signature and docstring."""

import functools
import inspect
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic.fields import Field, FieldInfo
from pydantic_core import PydanticSerializationError, PydanticUndefined, to_jsonable_python

from mcploom.errors import DefinitionError, InvalidValueError
from mcploom.jsonrpc import Wire, dump
from mcploom.server.context import Context
from mcploom.server.forms import Ask, Form, form_of
from mcploom.server.functions.portable import without_null
from mcploom.server.functions.shape import Shape, local_names, shape_of

_EMPTY = inspect.Parameter.empty
_UNRESOLVED = (NameError, AttributeError, SyntaxError, TypeError)
# What each style of docstring says of parameters: Google's, NumPy's and Sphinx's.
_ABOUT_PARAMETERS = re.compile(
    r"^(?:Args|Arguments|Parameters|Params): *(?:\n+[ \t].*)+\n?"
    r"|^Parameters\n-+(?:\n(?!.+\n-+$).*)*\n?"
    r"|^:(?:param|parameter|arg|argument|type) .*(?:\n[ \t].*)*\n?",
    re.MULTILINE,
)


@dataclass(slots=True)
class Parameter:
    name: str
    key: str
    """Its name on the wire."""
    shape: Shape
    schema: Wire
    required: bool
    make_default: Callable[[], Any] | None
    """Set when the function's own default is a `Field`, which it must not receive."""

    def takes_empty_text(self) -> bool:
        return self.shape.validator.isinstance_python("")


@dataclass(slots=True)
class Question:
    """A parameter that the user fills in."""

    name: str
    ask: Ask
    form: Form
    optional: bool


class Signature:
    """Raises `DefinitionError`, which says why, for a function that cannot be served."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise DefinitionError(f"{function!r} is not a function")
        target = _underlying(function)
        self.name: str = target.__name__ if target.__name__ != "__call__" else type(function).__name__
        if inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
            raise DefinitionError(f"{self.name} is a generator: return one value, and report progress")
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(target)
        self.parameters: dict[str, Parameter] = {}
        self.questions: list[Question] = []
        self.context: str | None = None
        self.takes_extras = False
        self.positional: list[inspect.Parameter] = []
        self.defaults: Wire = {}
        # `__call__` would inherit the docstring of Python's own.
        documented = function if target.__name__ == "__call__" and not target.__doc__ else target
        self.description, notes = _read_docstring(documented)
        hints = self._hints(target)
        self.returns = hints.get("return", Any)
        fixed = function.keywords if isinstance(function, functools.partial) else ()
        for index, parameter in enumerate(inspect.signature(function).parameters.values()):
            try:
                if index == 0 and parameter.name in ("self", "cls") and parameter.name not in hints:
                    raise DefinitionError("register the method of an instance, as in add_tool(obj.method)")
                if parameter.name == "ctx" and "ctx" not in hints and "ctx" not in fixed:
                    raise DefinitionError("annotate it with Context, or callers would be asked for it")
                if parameter.name not in fixed:
                    self._add(parameter, hints.get(parameter.name, Any), notes.get(parameter.name))
            except DefinitionError as error:
                raise DefinitionError(f"Parameter {parameter.name!r} of {self.name}: {error}") from None
        names = {each.name for each in self.parameters.values()}
        for question in self.questions:
            if unknown := set(question.ask.needs) - names:
                raise DefinitionError(
                    f"The question of {self.name} needs {min(unknown)!r}, which is no argument"
                )

    def _hints(self, target: Any) -> dict[str, Any]:
        try:
            return typing.get_type_hints(target, include_extras=True)
        except _UNRESOLVED:
            names = {"Context": Context, **local_names(), **inspect.unwrap(target).__globals__}
        try:
            return typing.get_type_hints(target, localns=names, include_extras=True)
        except _UNRESOLVED as error:
            raise DefinitionError(f"An annotation of {self.name} cannot be resolved: {error}") from None

    def _add(self, parameter: inspect.Parameter, hint: Any, note: str | None) -> None:
        if parameter.kind is parameter.VAR_POSITIONAL:
            raise DefinitionError("arguments arrive by name, so *args cannot be filled")
        if parameter.kind is parameter.VAR_KEYWORD:
            self.takes_extras = True
            return
        if parameter.kind is parameter.POSITIONAL_ONLY:
            self.positional.append(parameter)
        options = union_members(hint)
        present = [each for each in options if each is not type(None)]
        asks = [each for option in (hint, *present) for each in _metadata(option) if isinstance(each, Ask)]
        if any((get_origin(each) or each) is Context for each in present):
            if self.context is not None:
                raise DefinitionError(f"{self.context!r} already is the Context")
            self.context = parameter.name
        elif asks:
            answer = functools.reduce(lambda a, b: a | b, present)
            self.questions.append(Question(parameter.name, asks[0], form_of(answer), present != options))
        else:
            described = _describe(parameter, hint, note)
            self.defaults[parameter.name] = parameter.default
            if self.parameters.setdefault(described.key, described) is not described:
                raise DefinitionError(f"another parameter is also called {described.key!r}")

    def input_schema(self) -> Wire:
        properties, definitions = {}, dict[str, Wire]()
        for key, parameter in self.parameters.items():
            properties[key] = {name: value for name, value in parameter.schema.items() if name != "$defs"}
            for name, definition in parameter.schema.get("$defs", {}).items():
                if definitions.setdefault(name, definition) != definition:
                    raise DefinitionError(f"{self.name} takes two recursive types called {name}: rename one")
        schema: Wire = {"type": "object", "properties": properties}
        if required := [key for key, parameter in self.parameters.items() if parameter.required]:
            schema["required"] = required
        schema["additionalProperties"] = self.takes_extras
        return {**schema, "$defs": definitions} if definitions else schema


def union_members(hint: Any) -> list[Any]:
    """The alternatives of a union, or the one type. `Annotated` around a whole union is taken off."""
    bare = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    return list(get_args(bare)) if get_origin(bare) in (Union, UnionType) else [hint]


def _metadata(hint: Any) -> tuple[Any, ...]:
    return get_args(hint)[1:] if get_origin(hint) is Annotated else ()


def _underlying(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    if inspect.isclass(function):
        raise DefinitionError(f"{function.__name__} is a class: register a function")
    return function if hasattr(function, "__name__") else function.__call__


def _read_docstring(function: Any) -> tuple[str | None, dict[str, str | None]]:
    """The description without its section on parameters, and what that section says of each."""
    text = inspect.getdoc(function)
    if not text or not (sections := _ABOUT_PARAMETERS.findall(text)):
        return text, {}
    import docstring_parser

    # Its first line is taken as a summary. In some style or other, any text parses.
    parsed = docstring_parser.parse("Summary.\n\n" + "".join(sections))
    if not parsed.params:
        return text, {}
    notes = {each.arg_name: each.description and " ".join(each.description.split()) for each in parsed.params}
    # The parser forgets text that is in no section which it knows, so the rest is not rebuilt from it.
    return re.sub(r"\n{3,}", "\n\n", _ABOUT_PARAMETERS.sub("", text)).strip() or None, notes


def _describe(parameter: inspect.Parameter, hint: Any, note: str | None) -> Parameter:
    key, default, make_default = parameter.name, parameter.default, None
    required = default is _EMPTY
    extras: Wire = {"description": note}
    if _metadata(hint) or isinstance(default, FieldInfo):
        note = next((each for each in _metadata(hint) if isinstance(each, str)), note)
        field = FieldInfo.from_annotated_attribute(hint, PydanticUndefined if required else default)
        constraints = [each for each in field.metadata if not isinstance(each, str)]
        constraints += [Field(discriminator=field.discriminator)] if field.discriminator else []
        hint = Annotated[(field.annotation, *constraints)] if constraints else field.annotation
        key = field.validation_alias if isinstance(field.validation_alias, str) else key
        required = field.is_required()
        default = _EMPTY if field.default is PydanticUndefined else field.default
        if not required and (parameter.default is _EMPTY or isinstance(parameter.default, FieldInfo)):
            make_default = functools.partial(field.get_default, call_default_factory=True)
        extras = {"title": field.title, "description": field.description or note, "examples": field.examples}
        extras |= {"deprecated": True} if field.deprecated else {}
        extras |= field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
    shape = shape_of(hint)
    schema = without_null(shape.input_schema) if default is None else shape.input_schema
    extras["default"] = None if default is _EMPTY else default
    return Parameter(parameter.name, key, shape, {**schema, **_as_json(extras)}, required, make_default)


def _as_json(keywords: Wire) -> Wire:
    """Leaves out what is unset, and a default that JSON cannot show, such as a sentinel or infinity."""
    shown = {}
    for keyword, value in keywords.items():
        try:
            if value is not None:
                wire = value if type(value) is str else to_jsonable_python(value, by_alias=True)
                dump(wire)
                shown[keyword] = wire
        except (PydanticSerializationError, InvalidValueError, UnicodeError):
            continue
    return shown
