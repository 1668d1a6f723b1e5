"""Compares two protocol revisions. A side breaks if it must change to speak the new one."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from mcploom_codegen.diff.protocols import Protocol, Types, types_of
from mcploom_codegen.diff.report import CLIENTS, SERVERS, Change, Kind
from mcploom_codegen.diff.rules import NARROWED, WIDENED, Finding
from mcploom_codegen.diff.structure import Comparison, Difference, Owner
from mcploom_codegen.models import Method
from mcploom_codegen.models.derive import INPUT_REQUIRED
from mcploom_codegen.pipeline import shapes

Sides = frozenset[str]
EVERYONE = frozenset((CLIENTS, SERVERS))
ENVELOPE = "JSONRPCMessage"
_CAPABILITIES = ("ClientCapabilities", "ServerCapabilities")


def compare_revisions(old: Protocol, new: Protocol) -> list[Change]:
    before, after = types_of(old, new)
    changes = [*_methods(before.model.methods, after.model.methods), *_TypeChanges(before, after).changes()]
    changes += _errors(before.model.errors, after.model.errors)
    if old.resource_not_found != new.resource_not_found:
        message = f"error code changed from {old.resource_not_found} to {new.resource_not_found}"
        changes.append(
            Change("error-code-changed", "error", "ResourceNotFoundError", message, _who(EVERYONE))
        )
    return [*changes, *_deprecations(before, after), *_names(before, after)]


def _who(sides: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(sides))


def _senders(method: Method) -> Sides:
    return frozenset(CLIENTS if side == "client" else SERVERS for side in method.senders)


def _peers(sides: Sides) -> Sides:
    return frozenset(SERVERS if side == CLIENTS else CLIENTS for side in sides)


def _methods(old: dict[str, Method], new: dict[str, Method]) -> Iterator[Change]:
    for name in sorted(old.keys() - new.keys()):
        # One side can no longer send it, and the other waits for it in vain.
        yield Change("method-removed", "method", name, "method removed", _who(EVERYONE))
    for name in sorted(new.keys() - old.keys()):
        message = f"method added, sent by {' and '.join(_who(_senders(new[name])))}"
        yield Change("method-added", "method", name, message)
    for name in sorted(old.keys() & new.keys()):
        for rule, message, breaks in _method(old[name], new[name]):
            yield Change(f"method-{rule}", "method", name, message, _who(breaks))


def _method(old: Method, new: Method) -> Iterator[tuple[str, str, Iterable[str]]]:
    was, now = _senders(old), _senders(new)
    if "senders" in new.assumed and "senders" not in old.assumed:
        yield "direction-changed", "still defined, but no longer among the messages of either side", EVERYONE
    elif was != now:
        message = f"now sent by {' and '.join(_who(now))}, before by {' and '.join(_who(was))}"
        yield "direction-changed", message, (was - now) | _peers(now - was)
    if old.is_request != new.is_request:
        yield "kind-changed", f"now a {'request' if new.is_request else 'notification'}", EVERYONE
    if old.embedded != new.embedded:
        where = f"embedded in an {INPUT_REQUIRED}" if new.embedded else "a request of its own"
        yield "embedded" if new.embedded else "unembedded", f"now {where}", EVERYONE
    if new.needs_input and not old.needs_input:
        yield "input-added", f"may now answer with an {INPUT_REQUIRED}", now
    if old.needs_input and not new.needs_input:
        yield "input-removed", f"can no longer answer with an {INPUT_REQUIRED}", _peers(now)
    # The fields that these two bring or take away are judged with their types.
    if old.cacheable != new.cacheable:
        rule, when = ("cacheable", "now") if new.cacheable else ("uncacheable", "no longer")
        yield rule, f"{when} cacheable", ()
    if bool(old.items) != bool(new.items):
        yield "paging-changed", "now paged" if new.items else "no longer paged", ()
    if new.capability and not old.capability:
        message = f"now needs the capability {'.'.join(new.capability)}"
        yield "capability-needed", message, _peers(now) if new.is_request else now


def _errors(old: dict[str, int], new: dict[str, int]) -> Iterator[Change]:
    for name, code in sorted(old.items()):
        if name in new and new[name] != code:
            message = f"error code changed from {code} to {new[name]}"
            yield Change("error-code-changed", "error", name, message, _who(EVERYONE))
        elif name not in new and code not in new.values():
            yield Change("error-removed", "error", name, f"error {code} removed", _who(EVERYONE))
    for name, code in sorted(new.items()):
        if name not in old and code not in old.values():
            yield Change("error-added", "error", name, f"error {code} added")


def _deprecations(old: Types, new: Types) -> Iterator[Change]:
    methods = {method.definition: name for name, method in new.model.methods.items()}
    for subject in sorted({*new.model.deprecated} - {*old.model.deprecated}):
        name, _, key = subject.partition(".")
        kind: Kind = "capability" if name in _CAPABILITIES else "type"
        change = Change(
            "deprecated", kind, name, "deprecated", steps=(key,) * bool(key), sites=((name, key),)
        )
        yield replace(change, kind="method", subject=methods[name]) if subject in methods else change


def _names(old: Types, new: Types) -> Iterator[Change]:
    """Names are not on the wire, so these break no peer. Code that imports one still has to know."""
    before, after = (side.model.types.keys() - side.model.inline for side in (old, new))
    for verb, names in (("removed", before - new.model.types.keys()), ("added", after - before)):
        for name in sorted(names):
            yield Change(f"definition-{verb}", "type", name, f"definition {verb}", sites=((name, ""),))


@dataclass
class _Found:
    """One change in one type, however many ways lead to it."""

    finding: Finding
    steps: tuple[str, ...]
    names: dict[str, None] = field(default_factory=dict)  # the type's new name, then its old ones
    breaks: set[str] = field(default_factory=set)
    travels: bool = False


class _TypeChanges:
    def __init__(self, old: Types, new: Types) -> None:
        self.old, self.new = old, new
        self.comparison = Comparison()
        self.found: dict[tuple[str, tuple[str, ...], str], _Found] = {}
        self.judged: dict[str | None, set[str]] = defaultdict(set)  # by old name: the senders, so far

    def changes(self) -> Iterator[Change]:
        self._by_method()
        self._by_name()
        alike: dict[tuple[Any, ...], dict[str, _Found]] = defaultdict(dict)
        for (name, steps, message), found in sorted(self.found.items()):
            alike[steps, message][name] = found
        for group in alike.values():
            while group:
                base, heirs = self._family(group)
                yield self._change(base, {name: group.pop(name) for name in heirs})

    def _by_method(self) -> None:
        """Follows each message that both revisions have, whatever its types are called."""
        for name in sorted(self.old.model.methods.keys() & self.new.model.methods.keys()):
            old, new = self.old.model.methods[name], self.new.model.methods[name]
            senders = _senders(old) & _senders(new) or _senders(new)
            # Some revisions repeat the envelope in each message, and an embedded request has none.
            both = self.old.fields(old.definition).keys() & self.new.fields(new.definition).keys()
            self._judge(old.definition, new.definition, senders, skipping={"id", "jsonrpc"} - both)
            if old.result and new.result:
                self._judge(old.result, new.result, _peers(senders))
        if ENVELOPE in self.old.model.types and ENVELOPE in self.new.model.types:
            self._judge(ENVELOPE, ENVELOPE, EVERYONE, skipping=("params", "result"))

    def _by_name(self) -> None:
        """The objects that no such message leads to, or that also travel the other way."""
        before, after = _travels(self.old), _travels(self.new)
        inline = {*self.old.model.inline, *self.new.model.inline}
        for name in sorted(self.old.model.types.keys() & self.new.model.types.keys() - inline):
            fields = self.old.fields(name), self.new.fields(name)
            if not all(fields) or "method" in fields[1]:
                continue
            senders = frozenset(before[name] & after[name] or after[name])
            if not self.judged[name] or senders - self.judged[name]:
                self._judge(name, name, senders)

    def _judge(self, old: str, new: str, senders: Sides, skipping: Container[str] = ()) -> None:
        owners: set[Owner] = set()
        for difference in self.comparison.differences(self.old[old], self.new[new], skipping, owners):
            self._record(difference, (old, new), senders)
        for name, _ in owners:
            self.judged[name] |= senders

    def _record(self, difference: Difference, root: tuple[str, str], senders: Sides) -> None:
        finding, steps = difference.finding, difference.local_path
        old, new = difference.owner
        name = new or root[1]
        is_code = steps == ("code",) and finding.rule.startswith("value-")
        if finding.rule == "description-changed" or (
            is_code and name.removesuffix("Object") in self.new.model.errors
        ):
            return  # A model has no prose, and error codes are reported by themselves.
        found = self.found.setdefault((name, steps, finding.message), _Found(finding, steps))
        found.names |= dict.fromkeys(filter(None, (name, old)))
        found.travels |= bool(senders)
        found.breaks |= senders if finding.effect & NARROWED else set()
        found.breaks |= _peers(senders) if finding.effect & WIDENED else set()

    def _family(self, group: dict[str, _Found]) -> tuple[str, list[str]]:
        """The type that most of a group inherit their change from. The JSON has lost `extends`."""
        first = next(iter(group))
        key = next(iter(group[first].steps), "")
        families = [(first, [first])]
        for base in self.new.model.types if len(group) > 1 else ():
            abstract = key in self.new.fields(base) and self.old.field(base, key) != self.new.field(base, key)
            if (base in group or abstract) and base not in self.new.model.inline:
                families.append((base, [name for name in group if self.new.extends(name, base)]))
        return max(families, key=lambda each: (len(each[1]), each[0] in group))

    def _change(self, base: str, family: dict[str, _Found]) -> Change:
        finding, steps = next((found.finding, found.steps) for found in family.values())
        breaks = {side for found in family.values() for side in found.breaks}
        if finding.effect & (NARROWED | WIDENED) and not any(found.travels for found in family.values()):
            breaks = set(EVERYONE)  # No message leads to it, so its direction is not known.
        names = dict.fromkeys(name for found in family.values() for name in found.names)
        change = replace(
            Change.of(finding, "type", base, steps, breaks),
            also=tuple(name for name in family if name != base),
            sites=tuple((name, steps[0] if steps else "") for name in names),
        )
        if base == ENVELOPE and "array" in finding.message:
            verb = "added" if finding.effect & WIDENED else "removed"
            return replace(change, rule=f"batching-{verb}", kind="protocol", message=f"batches {verb}")
        if place := self._capability(base):
            rule = change.rule.replace("field-", "capability-") if len(steps) == 1 else change.rule
            words = {"capability-added": "capability added", "capability-removed": "capability removed"}
            change = replace(change, kind="capability", subject=place[0], steps=(*place[1:], *steps))
            return replace(change, rule=rule, message=words[rule]) if rule in words else change
        return change

    def _capability(self, wanted: str) -> tuple[str, ...] | None:
        """The way to a type from the client's or the server's capabilities."""
        places: list[tuple[str, tuple[str, ...]]] = [(name, (name,)) for name in _CAPABILITIES]
        for name, place in places:
            if name == wanted:
                return place
            members = ((shapes.name_of(each), key) for key, each in self.new.fields(name).items())
            places += [(member, (*place, key)) for member, key in members if member in self.new.model.inline]
        return None


def _travels(types: Types) -> dict[str, set[str]]:
    """Who sends each type."""
    roots: dict[str, list[str]] = {CLIENTS: [], SERVERS: [INPUT_REQUIRED, *types.model.errors]}
    for method in types.model.methods.values():
        for side in _senders(method):
            roots[side].append(method.params)
        for side in _peers(_senders(method)) if method.result else ():
            roots[side].append(str(method.result))
    senders = defaultdict(set)
    for side, names in roots.items():
        for name in shapes.reachable(names, types.model.types):
            senders[name].add(side)
    return senders
