"""RFC 6570 URI templates: expanding them, and finding the values that a URI was expanded from."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import quote, unquote

from mcploom.errors import DefinitionError

Values: TypeAlias = dict[str, str | list[str] | dict[str, str]]

MAX_URI_LENGTH = 8192
"""Matching takes at worst the square of this."""

_EXPRESSION = re.compile(r"\{([^{}]*)\}")
# The RFC has no hyphen in a name, but servers list such templates.
_VARIABLE = re.compile(r"([A-Za-z0-9_][A-Za-z0-9_-]*(?:\.[A-Za-z0-9_-]+)*)(?:(\*)|:([1-9][0-9]{0,3}))?")
_RESERVED = ":/?#[]@!$&'()*+,;="
_LONE_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_SPACES_AND_ACCENTS = re.compile("%20|(?:%[89A-Fa-f][0-9A-Fa-f])+")
# For each operator: what comes first, and what comes between values.
_OPERATORS = {
    "": ("", ","),
    "+": ("", ","),
    "#": ("#", ","),
    ".": (".", "."),
    "/": ("/", "/"),
    ";": (";", ";"),
    "?": ("?", "&"),
    "&": ("&", "&"),
}


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    explode: bool
    max_length: int | None


@dataclass(slots=True)
class Expression:
    operator: str
    variables: list[Variable]
    literal: str
    """The text up to the next expression."""

    @property
    def is_named(self) -> bool:
        return self.operator in (";", "?", "&")

    @property
    def spans_segments(self) -> bool:
        return self.operator == "+" or (self.operator == "/" and any(v.explode for v in self.variables))


def readable(uri: str) -> str:
    """With spaces and all that is not ASCII decoded. Hosts encode them where an author did not."""
    if "%" not in uri or len(uri) > MAX_URI_LENGTH:
        return uri
    try:
        return _SPACES_AND_ACCENTS.sub(lambda match: unquote(match[0], errors="strict"), uri)
    except UnicodeError:
        return uri


class URITemplate:
    """Raises `DefinitionError` for text that is not a template."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.prefix, *rest = _EXPRESSION.split(text)
        if any("{" in literal or "}" in literal for literal in (self.prefix, *rest[1::2])):
            raise DefinitionError(f"The URI template {text!r} has a brace without its partner")
        self.expressions: list[Expression] = []
        for body, literal in zip(rest[::2], rest[1::2], strict=True):
            self._add(body, literal)
        self.suffix = self.expressions[-1].literal if self.expressions else ""
        self.names = tuple(dict.fromkeys(v.name for each in self.expressions for v in each.variables))
        self.literal_length = len(self.prefix) + sum(len(each.literal) for each in self.expressions)

    def _add(self, body: str, literal: str) -> None:
        operator = body[:1] if body[:1] in _OPERATORS else ""
        variables = []
        for spec in body[len(operator) :].split(","):
            if (match := _VARIABLE.fullmatch(spec)) is None:
                raise DefinitionError(f"{{{body}}} in the URI template {self.text!r} is not RFC 6570")
            variables.append(Variable(match[1], bool(match[2]), int(match[3]) if match[3] else None))
        last = self.expressions[-1] if self.expressions else None
        if last and operator == "&" and last.operator in ("?", "&") and not last.literal:
            last.variables += variables
            last.literal = literal
        else:
            self.expressions.append(Expression(operator, variables, literal))

    def expand(self, values: Mapping[str, Any]) -> str:
        """A value that is None or missing is left out."""
        return self.prefix + "".join(_expand(each, values) + each.literal for each in self.expressions)

    def match(self, uri: str, lists: Collection[str] = (), maps: Collection[str] = ()) -> Values | None:
        """The decoded values, or None. Exploded variables give lists, unless they are named in `maps`."""
        match = self._pattern.fullmatch(readable(uri)) if len(uri) <= MAX_URI_LENGTH else None
        if match is None:
            return None
        values: Values = {}
        try:
            for expression, text in zip(self.expressions, match.groups(), strict=True):
                for variable, parts in _split(expression, text, maps) if text else ():
                    is_map = variable.name in maps
                    value = (
                        _decode_map(variable, parts)
                        if is_map
                        else _decode(variable, parts, variable.name in lists)
                    )
                    if values.setdefault(variable.name, value) != value:
                        return None
        except ValueError:
            return None
        return values

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """One expression may backtrack. The others stop at the first place where their literal fits."""
        expressions = self.expressions
        open_ended = [each for each in expressions[:-1] if each.literal[:1] not in ("", "/", "?", "#")]
        flexible = next(iter([each for each in expressions if each.spans_segments] + open_ended), None)
        pattern = re.escape(readable(self.prefix))
        for index, expression in enumerate(expressions):
            later = expressions[index + 1 :]
            ending = re.escape(readable(expression.literal)) + ("" if later else r"\Z")
            if expression is flexible:
                pattern += f"({_text_pattern(expression, later, '')}){ending}"
            else:
                pattern += f"(?>({_text_pattern(expression, later, '?' if ending else '')}){ending})"
        return re.compile(pattern, re.DOTALL)


def _text_pattern(expression: Expression, later: list[Expression], lazy: str) -> str:
    operator = expression.operator
    stops = {"+": "", "#": "", "?": "#", "&": "#"}.get(operator, "/?#")
    stops += "".join(each.operator for each in later if each.operator in ("?", "#"))
    if later and not expression.literal and later[0].operator in (".", ";", "&"):
        stops += later[0].operator
    if operator in ("/", "."):
        most = "" if any(each.explode for each in expression.variables) else len(expression.variables)
        stops += operator
        return f"(?:{re.escape(operator)}[^{re.escape(stops)}]*){{0,{most}}}{lazy}"
    character = f"[^{re.escape(stops)}]" if stops else "."
    if operator in ("", "+"):
        return f"{character}+{lazy}"
    return f"(?:{'[?&]' if operator in '?&' else re.escape(operator)}{character}*{lazy})?{lazy}"


def _split(expression: Expression, text: str, maps: Collection[str]) -> list[tuple[Variable, list[str]]]:
    """Each variable's still encoded parts. Raises `ValueError` for a name that is not a variable."""
    first, separator = _OPERATORS[expression.operator]
    text, variables = text[len(first) :], expression.variables
    if expression.is_named:
        named: dict[str, list[str]] = {each.name: [] for each in variables}
        rest = next((each.name for each in variables if each.explode and each.name in maps), None)
        for pair in filter(None, text.split(separator)):
            name, _, value = pair.partition("=")
            if name in named and name != rest:
                named[name].append(value)
            elif rest is not None:
                named[rest].append(pair)
            else:
                raise ValueError(name)
        return [(each, named[each.name]) for each in variables if named[each.name]]
    if len(variables) == 1 and not variables[0].explode:
        return [(variables[0], [text])]
    exploded = any(each.explode for each in variables)
    parts = text.split(separator, -1 if exploded else len(variables) - 1)
    found = []
    for index, variable in enumerate(variables):
        count = max(len(parts) - (len(variables) - index - 1), 1) if variable.explode else 1
        if parts:
            found.append((variable, parts[:count]))
        parts = parts[count:]
    return found


def _decode(variable: Variable, parts: list[str], is_list: bool) -> str | list[str]:
    if is_list and not variable.explode:
        parts = [item for part in parts for item in part.split(",")]
    decoded = [unquote(part, errors="strict") for part in parts]
    if variable.explode or is_list:
        return decoded
    if len(decoded) > 1 or len(decoded[0]) > (variable.max_length or MAX_URI_LENGTH):
        raise ValueError(variable.name)
    return decoded[0]


def _decode_map(variable: Variable, parts: list[str]) -> dict[str, str]:
    if variable.explode:
        parts = [text for part in parts for text in part.partition("=")[::2]]
    else:
        parts = ",".join(parts).split(",")
    decoded = [unquote(part, errors="strict") for part in parts]
    found = dict(zip(decoded[::2], decoded[1::2], strict=True))
    if 2 * len(found) < len(decoded):
        raise ValueError(variable.name)
    return found


def _expand(expression: Expression, values: Mapping[str, Any]) -> str:
    operator = expression.operator
    first, separator = _OPERATORS[operator]

    def encode(value: object, max_length: int | None = None) -> str:
        text = (str(value).lower() if isinstance(value, bool) else str(value))[:max_length]
        if operator in ("+", "#"):
            return _LONE_PERCENT.sub("%25", quote(text, safe=_RESERVED + "%"))
        return quote(text, safe="")

    def name(key: str, text: str) -> str:
        if not expression.is_named:
            return text
        return key if operator == ";" and not text else f"{key}={text}"

    parts = []
    for variable in expression.variables:
        value = values.get(variable.name)
        if isinstance(value, Mapping):
            if variable.explode:
                parts += [f"{encode(key)}={encode(each)}" for key, each in value.items()]
                continue
            value = [each for pair in value.items() for each in pair]
        if not isinstance(value, list | tuple):
            parts += [] if value is None else [name(variable.name, encode(value, variable.max_length))]
        elif variable.explode:
            parts += [name(variable.name, encode(each)) for each in value]
        elif value:
            parts.append(name(variable.name, ",".join(map(encode, value))))
    return first + separator.join(parts) if parts else ""
