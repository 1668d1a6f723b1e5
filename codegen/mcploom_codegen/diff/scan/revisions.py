"""The uses of protocol types, fields and methods that a new revision touches."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from mcploom_codegen.bindings.methods import method_names
from mcploom_codegen.diff.report import Change
from mcploom_codegen.diff.scan.advice import NEEDED, advise, matters
from mcploom_codegen.diff.scan.values import Arguments, Gives, Site, Value, Values, many, texts
from mcploom_codegen.models import Model
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import python_names

# The classes with a method for each message that one side sends, or answers.
_SENDERS = {"Client": "client", "SyncClient": "client", "ClientStubs": "client", "SyncClientStubs": "client"}
_SENDERS |= {
    "ServerStubs": "server",
    "Context": "server",
    "ClientSkeleton": "server",
    "ServerSkeleton": "client",
}
# The runtime's own names for what a message does.
_CONTEXT_METHODS = {"sample": "sampling/createMessage", "elicit_url": "elicitation/create"}
_CONTEXT_METHODS |= dict.fromkeys(("log", "debug", "info", "warning", "error"), "notifications/message")
_CALLBACKS = {
    "on_elicit": "elicitation/create",
    "on_sample": "sampling/createMessage",
    "roots": "roots/list",
    "on_log": "notifications/message",
}
_CONSTRUCTORS = ("from_wire", "model_validate", "model_validate_json", "model_construct", "model_copy")


class RevisionUses:
    def __init__(self, changes: Iterable[Change], old: Model, new: Model, *, is_extension: bool) -> None:
        self.old, self.new, self.is_extension = old, new, is_extension
        self.methods = new.methods | old.methods
        self.wire_names = {python: wire for wire, python in method_names(self.methods).items()}
        self.types = new.types | old.types
        self.fields = cache(self._fields)
        self.changes: dict[tuple[str, str], list[Change]] = defaultdict(list)
        for change in filter(matters, changes):
            for site in self._sites(change):
                self.changes[site].append(change)

    def _sites(self, change: Change) -> list[tuple[str, str]]:
        """A type's name and a field's key, or "method" or "error" and a name."""
        if change.kind not in ("method", "error"):
            return list(change.sites)
        definition = [(self.methods[change.subject].definition, "")] if change.kind == "method" else []
        return [(change.kind, change.subject), *definition]

    def _fields(self, name: str) -> dict[str, tuple[str, list[shapes.Schema]]]:
        """By Python name: the key, and the field's schema in each revision."""
        both = [model.types.get(name, {}).get("properties", {}) for model in (self.old, self.new)]
        names = python_names(both[0] | both[1])
        return {python: (key, [each[key] for each in both if key in each]) for key, python in names.items()}

    def library(self, path: str) -> Value:
        return _Symbol(self, tuple(path.split(".")))

    def values_of(self, schema: shapes.Schema, depth: int = 3) -> Values:
        found: list[Value] = []
        for each in shapes.alternatives(schema, self.types):
            inner = each.get("items") or each.get("additionalProperties")
            if name := shapes.name_of(each):
                found.append(_Object(self, name))
            elif isinstance(inner, dict) and depth:
                found += many(self.values_of(inner, depth - 1))
        return tuple(found)

    def report(self, kind: str, key: str, name: str, at: Site) -> None:
        changes = self.changes.get((kind, key), [])
        # A message's definition goes with its method, which says more.
        for change in [each for each in changes if each.kind == "method"] or changes:
            at(name, change, advise(change, "uses"))

    def build(
        self, type: str, name: str, arguments: Arguments, at: Site, *, filled: Iterable[str] = ()
    ) -> None:
        """Keywords become the fields of a type. The runtime sees to those that are `filled`."""
        for keyword, (key, schemas) in self.fields(type).items():
            given = next((each for each in (keyword, key) if each in arguments.keywords), None)
            for change in self.changes.get((type, key), ()):
                if change.rule not in NEEDED and given:
                    arguments.sites[given](f"{name}({given})", change, advise(change, "passes"))
                elif change.rule in NEEDED and not given and key not in filled:
                    fallback = schemas[-1].get("fallback")
                    action = "" if fallback is None else f"pass it, or mcploom sends {fallback!r}"
                    at(f"{name}({keyword})", change, advise(change, "omits", action))


@dataclass(frozen=True)
class _Symbol(Value):
    """A module of mcploom or of generated bindings, or something in it."""

    uses: RevisionUses
    path: tuple[str, ...]

    @property
    def name(self) -> str:
        """Nothing for code that is written for the new revision already, or for an extension to both."""
        is_new = self.uses.new.module in self.path and self.uses.new.module != self.uses.old.module
        is_apart = "extensions" in self.path and not self.uses.is_extension
        return "" if is_new or is_apart else self.path[-1]

    @property
    def is_type(self) -> bool:
        return self.path[-2:-1] == ("types",) and self.name in self.uses.types

    def mention(self, at: Site) -> None:
        self.uses.report(*((self.name, "") if self.is_type else ("error", self.name)), self.name, at)
        if self.name == "Ask":
            self.uses.report("method", _CALLBACKS["on_elicit"], self.name, at)

    def attribute(self, name: str, at: Site) -> Values:
        if self.is_type:
            return (Gives(self.instance()),) if name in _CONSTRUCTORS else ()
        return (_Symbol(self.uses, (*self.path, name)),)

    def call(self, arguments: Arguments, at: Site) -> Values:
        if self.is_type:
            self.uses.build(self.name, self.name, arguments, at)
        for keyword in arguments.keywords if _SENDERS.get(self.name) == "client" else ():
            self.uses.report("method", _CALLBACKS.get(keyword, ""), keyword, arguments.sites[keyword])
        return self.instance()

    def instance(self) -> Values:
        if self.is_type:
            return self.uses.values_of(shapes.ref(self.name))
        return (_Peer(self.uses, self.name),) if self.name in _SENDERS else ()


@dataclass(frozen=True)
class _Object(Value):
    uses: RevisionUses
    type: str

    def attribute(self, name: str, at: Site) -> Values:
        if name in _CONSTRUCTORS:
            return (Gives((self,)),)
        key, schemas = self.uses.fields(self.type).get(name, (None, []))
        for change in self.uses.changes.get((self.type, key), ()) if key else ():
            if change.rule not in NEEDED:
                at(f"{self.type}.{name}", change, advise(change, "reads"))
        return tuple(value for schema in schemas for value in self.uses.values_of(schema))


@dataclass(frozen=True)
class _Peer(Value):
    uses: RevisionUses
    kind: str

    def attribute(self, name: str, at: Site) -> Values:
        if name in ("server_capabilities", "client_capabilities"):
            return (_Object(self.uses, f"{name.partition('_')[0].title()}Capabilities"),)
        if name in ("request", "notify"):
            return (_AnyMethod(self.uses),)
        if (self.kind, name) == ("Context", "client"):
            return (_Peer(self.uses, "ServerStubs"),)
        wire = (self.uses.wire_names | (_CONTEXT_METHODS if self.kind == "Context" else {})).get(name)
        if wire not in self.uses.methods or _SENDERS[self.kind] not in self.uses.methods[wire].senders:
            return ()
        return (_Method(self.uses, wire, self.kind),)


@dataclass(frozen=True)
class _AnyMethod(Value):
    uses: RevisionUses

    def call(self, arguments: Arguments, at: Site) -> Values:
        for wire in texts(arguments.given(0, "method")):
            self.uses.report("method", wire, wire, at)
        return ()


@dataclass(frozen=True)
class _Method(Value):
    uses: RevisionUses
    wire: str
    owner: str

    def mention(self, at: Site) -> None:
        side = "servers" if self.owner.startswith(("Server", "Context")) else "clients"
        for change in self.uses.changes.get(("method", self.wire), ()):
            if change.rule == "method-input-added" and self.owner.endswith("Client"):
                continue  # The runtime's clients answer input requests by themselves.
            if side in change.breaks or not change.breaks:
                at(self.wire, change, advise(change, "uses"))

    def call(self, arguments: Arguments, at: Site) -> Values:
        method = self.uses.methods[self.wire]
        if self.owner == "Context":  # Its methods have parameters and results of their own.
            return ()
        for name in shapes.objects_in(shapes.ref(method.params), self.uses.types):
            known = [key for key, _ in self.uses.fields(name).values()]
            filled = known if arguments.positional else ["_meta"]
            self.uses.build(name, self.wire, arguments, at, filled=filled)
        return self.uses.values_of(shapes.ref(method.result)) if method.result else ()

    def override(self, at: Site) -> Values:
        self.mention(at)
        return self.uses.values_of(shapes.ref(self.uses.methods[self.wire].params))
