"""Compares two contracts. The server is what changed, so the only ones who can break are its clients."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from mcploom_codegen.contracts import Contract, Wire
from mcploom_codegen.diff.documents import ARGUMENTS, Document
from mcploom_codegen.diff.report import CLIENTS, Change, Kind
from mcploom_codegen.diff.rules import NARROWED, NOTED, WIDENED, Effect, Finding, compare_wording
from mcploom_codegen.diff.shapes import json_text, same_json
from mcploom_codegen.diff.structure import Comparison

# A finding, its place in the entry, and whether it breaks clients.
Verdicts = Iterator[tuple[Finding, tuple[str, ...], bool]]

# For each hint: its value when absent, and what a tool has become when the hint is false and true.
_HINTS = {
    "readOnlyHint": (False, "no longer read-only", "now read-only"),
    "destructiveHint": (True, "no longer destructive", "may now be destructive"),
    "idempotentHint": (False, "no longer idempotent", "now idempotent"),
    "openWorldHint": (True, "no longer reaches outside systems", "may now reach outside systems"),
}
_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")


def compare_contracts(old: Contract, new: Contract) -> list[Change]:
    served = partial(_template_for, [entry["uriTemplate"] for entry in new.resource_templates])
    return [
        *_compare_lists("tool", "name", old.tools, new.tools, _tool),
        *_compare_lists("prompt", "name", old.prompts, new.prompts, _prompt),
        *_compare_lists("resource", "uri", old.resources, new.resources, _resource, served),
        *_compare_lists("template", "uriTemplate", old.resource_templates, new.resource_templates, _template),
    ]


def _compare_lists(
    kind: Kind,
    key: str,
    old: Sequence[Wire],
    new: Sequence[Wire],
    compare: Callable[[Wire, Wire], Verdicts],
    served: Callable[[Wire], str | None] = lambda entry: None,
) -> Iterator[Change]:
    before, after = ({entry[key]: entry for entry in entries} for entries in (old, new))
    added = {identity: after[identity] for identity in sorted(after.keys() - before.keys())}
    heirs = {clue: identity for identity, entry in added.items() for clue in _clues(entry)}
    for identity, entry in sorted(before.items()):
        successor = after.get(identity)
        heir = None if successor else next((heirs[clue] for clue in _clues(entry) if clue in heirs), None)
        if kind == "template" and heir in added:
            successor = added.pop(heir)
        if successor:
            if not same_json(entry, successor):
                for finding, steps, breaks in (*compare(entry, successor), *_labels(entry, successor)):
                    yield Change.of(finding, kind, identity, steps, [CLIENTS] if breaks else [])
        elif template := served(entry):
            yield Change("resource-unlisted", kind, identity, f"no longer listed, but matches {template}")
        else:
            hint = f"; perhaps renamed to {heir}" if heir else ""
            yield Change(f"{kind}-removed", kind, identity, f"{kind} removed{hint}", (CLIENTS,))
    for identity in added:
        yield Change(f"{kind}-added", kind, identity, f"{kind} added")


def _clues(entry: Wire) -> list[tuple[str, str]]:
    """What an entry would keep if it were only renamed or moved, the surest first."""
    clues = {"path": _path_of(entry.get("uriTemplate", "")), **entry}
    return [(key, str(clues[key])) for key in ("path", "name", "description") if clues.get(key)]


def _labels(old: Wire, new: Wire) -> Verdicts:
    for key in ("name", "title", "description"):
        for finding in compare_wording(key, _label(old, key), _label(new, key)):
            yield finding, (), False
    for key in ("icons", "_meta"):
        yield from _noted("metadata-changed", old.get(key), new.get(key), key)
    before, after = _section(old, "annotations"), _section(new, "annotations")
    for key in sorted({*before, *after} - {*_HINTS, "title", "lastModified"}):
        yield from _noted("annotation-changed", before.get(key), after.get(key), "annotations", key)


def _label(entry: Wire, key: str) -> str:
    return str(entry.get(key) or _section(entry, "annotations").get(key) or "")


def _section(entry: Wire, key: str) -> Wire:
    section = entry.get(key)
    return section if isinstance(section, dict) else {}


def _noted(rule: str, old: Any, new: Any, *steps: str) -> Verdicts:
    before, after = ("" if value in (None, [], {}) else json_text(value) for value in (old, new))
    for finding in compare_wording("value", before, after):
        yield finding._replace(rule=rule), steps, False


def _tool(old: Wire, new: Wire) -> Verdicts:
    yield from _arguments(old.get("inputSchema"), new.get("inputSchema"), "input")
    before, after = old.get("outputSchema"), new.get("outputSchema")
    if before is not None and after is not None:
        yield from _schemas([before], [after], "output", WIDENED)
    elif before is not None:
        yield Finding("output-removed", "no longer promises structured output", WIDENED), ("output",), True
    elif after is not None:
        yield Finding("output-added", "now describes its structured output", NOTED), ("output",), False
    yield from _hints(_section(old, "annotations"), _section(new, "annotations"))
    was, now = (_section(tool, "execution").get("taskSupport") or "forbidden" for tool in (old, new))
    if was != now:
        finding = Finding("execution-changed", f"running as a task was {was} and is now {now}", NOTED)
        yield finding, ("execution", "taskSupport"), now != "optional"


def _hints(old: Wire, new: Wire) -> Verdicts:
    """Hosts skip approval or repeat a call on the strength of a hint, so withdrawing one breaks them."""
    for hint, (default, *meanings) in _HINTS.items():
        was, now = (default if side.get(hint) is None else bool(side[hint]) for side in (old, new))
        if was != now:
            # A read-only tool is harmless and repeatable whatever the other hints say.
            moot = hint != "readOnlyHint" and (old.get("readOnlyHint") or new.get("readOnlyHint"))
            breaks = now == default and not moot and hint != "openWorldHint"
            message = f"changed to {json_text(now)}" if moot and hint != "openWorldHint" else meanings[now]
            yield Finding("annotation-changed", message, NOTED), ("annotations", hint), breaks


def _prompt(old: Wire, new: Wire) -> Verdicts:
    def as_schema(arguments: Iterable[Wire]) -> Wire:
        properties = {
            a["name"]: {"type": "string", "description": a.get("description") or ""} for a in arguments
        }
        return {"properties": properties, "required": [a["name"] for a in arguments if a.get("required")]}

    return _arguments(
        as_schema(old.get("arguments") or ()), as_schema(new.get("arguments") or ()), "arguments"
    )


def _arguments(old: Any, new: Any, place: str) -> Verdicts:
    before, after = ([True if schema is None else schema, ARGUMENTS] for schema in (old, new))
    return _schemas(before, after, place, NARROWED)


def _schemas(old: list[Any], new: list[Any], place: str, breaking: Effect) -> Verdicts:
    """Each side is a document, and any other schema that its values must match."""
    if not same_json(old, new):
        differences = Comparison().differences(Document(old[0]).shape(*old), Document(new[0]).shape(*new))
        for finding, path in dict.fromkeys((found.finding, found.path) for found in differences):
            breaks = bool(finding.effect & breaking)
            if breaks and breaking is WIDENED and finding.rule.endswith("field-added"):
                finding = finding._replace(message=f"{finding.message}, which the old schema forbids")
            yield finding, (place, *path), breaks


def _resource(old: Wire, new: Wire) -> Verdicts:
    was, now = (str(entry.get("mimeType") or "").lower().replace(" ", "") for entry in (old, new))
    if was != now:
        finding = Finding("mime-type-changed", f"changed from {was or 'none'} to {now or 'none'}", NOTED)
        yield finding, ("mimeType",), bool(was and now) and was.partition(";")[0] != now.partition(";")[0]


def _template(old: Wire, new: Wire) -> Verdicts:
    yield from _resource(old, new)
    was, now = old["uriTemplate"], new["uriTemplate"]
    if was != now:
        # {+name} matches all that {name} does.
        same_path = _path_of(now) == _path_of(was) or _path_of(now).replace("{+}", "{}") == _path_of(was)
        before, after = _placed_variables(was), _placed_variables(now)
        moved = any(name in after and after.index(name) != index for index, name in enumerate(before))
        kept = same_path and not moved and _named_variables(was) <= _named_variables(now)
        message = (
            f"now {now}, which {'still matches' if kept else 'may not match, or may misread,'} the old URIs"
        )
        yield Finding("template-changed", message, NOTED), ("uriTemplate",), not kept


def _path_of(template: str) -> str:
    """A template without its query variables, and without the names that URIs do not show."""

    def unnamed(expression: re.Match[str]) -> str:
        operator, variables = expression.groups()
        modifiers = ",".join(re.sub(r"^[^:*]*", "", variable) for variable in variables.split(","))
        return "" if operator in ("?", "&", ";") else f"{{{operator}{modifiers}}}"

    return _EXPRESSION.sub(unnamed, template)


def _placed_variables(template: str) -> list[str]:
    placed = (names for operator, names in _EXPRESSION.findall(template) if operator not in ("?", "&", ";"))
    return list(dict.fromkeys(name for names in placed for name in names.split(",")))


def _named_variables(template: str) -> set[tuple[bool, str]]:
    named = (found for found in _EXPRESSION.findall(template) if found[0] in ("?", "&", ";"))
    return {(operator == ";", name) for operator, names in named for name in names.split(",")}


def _template_for(templates: list[str], resource: Wire) -> str | None:
    return next((template for template in templates if matches_template(template, resource["uri"])), None)


def matches_template(template: str, uri: str) -> bool:
    from mcploom.errors import DefinitionError
    from mcploom.uritemplate import URITemplate

    try:
        return URITemplate(template).match(uri) is not None
    except DefinitionError:
        return False
