"""The calls to a server, through a generated client or a plain one, that a change of its contract touches."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import libcst as cst
from libcst import matchers as m

from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff.report import Change
from mcploom_codegen.diff.rules import ITEMS, OTHERS
from mcploom_codegen.diff.scan.advice import NEEDED, advise, matters
from mcploom_codegen.diff.scan.values import Arguments, Gives, Keys, Site, Value, Values, texts
from mcploom_codegen.diff.servers import matches_template
from mcploom_codegen.pipeline.names import snake_case

_CALLS = {"call_tool": "tool", "start_task": "tool", "get_prompt": "prompt", "read_resource": "template"}
_LISTS = {"tools": "tool", "prompts": "prompt", "resources": "resource", "resourceTemplates": "template"}
_CLIENTS = ("Client", "SyncClient", "Host", "TypedClient", "SyncTypedClient")
_INPUTS = ("input", "arguments")
# The body of a generated client's method, and the decorator of a generated handler.
_CALL = m.Call(m.Attribute(m.Name("self"), m.Name(m.MatchIfTrue(lambda name: name[1:] in _CALLS))))
_SERVES = m.Decorator(m.Call(m.Name("serves")))


class ServerUses:
    def __init__(self, changes: Iterable[Change], old: Contract) -> None:
        self.old = old
        self.changes: dict[tuple[str, str], list[Change]] = defaultdict(list)
        for change in filter(matters, changes):
            self.changes[change.kind, change.subject].append(change)

    def library(self, path: str) -> Value:
        return _Symbol(self, path)

    def operation(self, method: cst.FunctionDef) -> Values:
        for decorator in method.decorators:
            if m.matches(decorator, _SERVES):
                kind, key = (
                    _text(each.value) for each in cst.ensure_type(decorator.decorator, cst.Call).args[:2]
                )
                return (_Operation(self, _LISTS.get(kind, kind), key, method.name.value),)
        last = method.body.body[-1]
        call = getattr(last.body[0], "value", None) if isinstance(last, cst.SimpleStatementLine) else None
        call = call.expression if isinstance(call, cst.Await) else call
        if not isinstance(call, cst.Call) or not m.matches(call, _CALL):
            return ()
        key, arguments = _text(call.args[0].value), cst.ensure_type(call.args[1].value, cst.Dict).elements
        keywords = {_text(e.key): _text(e.value) for e in arguments if isinstance(e, cst.DictElement)}
        wrapped = any(each.keyword and each.keyword.value == "wrapped" for each in call.args)
        kind = _CALLS[cst.ensure_type(call.func, cst.Attribute).attr.value[1:]]
        return (_Operation(self, kind, key, method.name.value, keywords, ("result",) * wrapped),)


def _text(node: cst.BaseExpression) -> str:
    return str(getattr(node, "evaluated_value", None) or getattr(node, "value", ""))


@dataclass(frozen=True)
class _Symbol(Value):
    uses: ServerUses
    path: str

    def attribute(self, name: str, at: Site) -> Values:
        if self.path.endswith(".Host") and name == "from_config":
            return (Gives(self.instance()),)
        return (_Symbol(self.uses, f"{self.path}.{name}"),)

    def call(self, arguments: Arguments, at: Site) -> Values:
        return self.instance()

    def instance(self) -> Values:
        name = self.path.rpartition(".")[2]
        return (_Client(self.uses, is_host=name == "Host"),) if name in _CLIENTS else ()


@dataclass(frozen=True)
class _Client(Value):
    uses: ServerUses
    is_host: bool
    method: str = ""

    def attribute(self, name: str, at: Site) -> Values:
        if name == "client":
            return (self,)
        return (_Client(self.uses, self.is_host, name),) if name in _CALLS else ()

    def call(self, arguments: Arguments, at: Site) -> Values:
        kind = _CALLS.get(self.method)
        given = arguments.given(1, "arguments")
        passed = [value.arguments for value in given if isinstance(value, Keys)]
        is_unknown = len(arguments.positional) > 1 or "arguments" in arguments.keywords or arguments.is_open
        for name in texts(arguments.given(0, "uri" if kind == "template" else "name")) if kind else ():
            if kind == "template":
                self._read(name, at)
                continue
            operation = _Operation(self.uses, str(kind), self._unprefixed(name), name)
            for each in passed or [Arguments(is_open=is_unknown)]:
                operation.call(each, at)
            return (_Result(operation),)
        return ()

    def _unprefixed(self, name: str) -> str:
        """A host puts the server's name in front."""
        known = (entry["name"] for entry in (*self.uses.old.tools, *self.uses.old.prompts))
        return max(
            (each for each in known if self.is_host and name.endswith(f"_{each}")), key=len, default=name
        )

    def _read(self, uri: str, at: Site) -> None:
        _Operation(self.uses, "resource", uri, uri).call(Arguments(), at)
        for entry in self.uses.old.resource_templates:
            if matches_template(entry["uriTemplate"], uri):
                _Operation(self.uses, "template", entry["uriTemplate"], uri).call(Arguments(), at)


@dataclass(frozen=True)
class _Operation(Value):
    uses: ServerUses
    kind: str
    key: str
    name: str
    keywords: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By wire name."""
    root: tuple[str, ...] = ()
    """Where in the output the value is that a call returns."""

    @property
    def changes(self) -> list[Change]:
        return self.uses.changes.get((self.kind, self.key), [])

    def mention(self, at: Site) -> None:
        for change in self.changes:
            if not change.steps:
                at(self.name, change, advise(change, "uses"))

    def call(self, arguments: Arguments, at: Site) -> Values:
        for change in self.changes:
            if len(change.steps) < 2 or change.steps[0] not in _INPUTS or change.steps[1] == OTHERS:
                is_output = change.steps[:1] == ("output",)
                action = "check what is done with the result" if is_output and change.steps[1:] else ""
                at(f"{self.name} {change.path}".strip(), change, advise(change, "uses", action))
                continue
            keyword = self.keywords.get(change.steps[1], change.steps[1])
            name = f"{self.name}({'.'.join((keyword, *change.steps[2:])).replace('.[', '[')})"
            if len(change.steps) == 2 and change.rule in (*NEEDED, "default-changed"):
                if keyword not in arguments.keywords:
                    at(name, change, advise(change, "omits"))
            elif keyword in arguments.keywords or arguments.is_open:
                arguments.sites.get(keyword, at)(name, change, advise(change, "passes"))
        return (_Output(self, self.root),)

    def override(self, at: Site) -> Values:
        for change in self.changes:
            action = "run `mcploom sync`, and bring this handler up to date"
            at(f"{self.name} {change.path}".strip(), change, advise(change, "uses", action))
        return ()


@dataclass(frozen=True)
class _Result(Value):
    """What a plain `call_tool` returns."""

    operation: _Operation

    def attribute(self, name: str, at: Site) -> Values:
        return (_Output(self.operation, ()),) if name == "structured_content" else ()


@dataclass(frozen=True)
class _Output(Value):
    """A part of a tool's structured output."""

    operation: _Operation
    steps: tuple[str, ...]

    def attribute(self, name: str, at: Site) -> Values:
        """Only ways that lead to a change are followed."""
        following = self._next()
        keys = [key for key in following if snake_case(key) == name.rstrip("_")]
        if keys or name not in ("get", "values"):
            return self._step(keys, at)
        return (_Getter(self),)

    def item(self, key: str | None, at: Site) -> Values:
        return self._step([step for step in self._next() if step in (key, ITEMS, OTHERS)], at)

    def _next(self) -> set[str]:
        start = ("output", *self.steps)
        deeper = (change.steps for change in self.operation.changes if change.steps[: len(start)] == start)
        return {steps[len(start)] for steps in deeper if len(steps) > len(start)}

    def _step(self, keys: list[str], at: Site) -> Values:
        for change in self.operation.changes:
            if any(change.steps == ("output", *self.steps, key) for key in keys):
                at(f"{self.operation.name} {change.path}", change, advise(change, "reads"))
        return tuple(_Output(self.operation, (*self.steps, key)) for key in keys)


@dataclass(frozen=True)
class _Getter(Value):
    output: _Output

    def call(self, arguments: Arguments, at: Site) -> Values:
        keys = texts(arguments.given(0, "key"))
        return self.output.item(keys[0], at) if keys else (self.output,)
