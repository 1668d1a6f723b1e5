"""Overlays: what a schema cannot state, written by hand in TOML and laid over the models.

`common.toml` is about any revision that has the thing which an entry names. A revision's own file is about
it and, where the entries still match, about every later one. An extension's file is about it alone.
"""

import copy
import json
import tomllib
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.names import pascal_case
from mcploom_codegen.pipeline.shapes import Schema, Types, is_object, ref

from .derive import fields_of
from .model import Method, Model, Side, first_fault, first_problem


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Published(_Table):
    url: str
    sha256: str
    reference: str | None = None


class Patch(_Table):
    at: str
    old: Any
    new: Any


class MethodFacts(_Table):
    senders: list[Side] | None = None
    result: str | None = None
    capability: list[str] | None = None
    name_param: str | None = None


class Settings(_Table):
    resource_not_found: int = -32002
    primes_streams: bool = False


class ProjectionRules(_Table):
    fills: dict[str, Any] = {}
    essential: list[str] = []
    kept: list[str] = []
    bridges: dict[
        str, Literal["as_text", "as_legacy_enum", "wrap_value", "input_schema", "output_schema"]
    ] = {}
    before_dropping: dict[str, Literal["structured_as_text"]] = {}
    known_gaps: dict[str, list[str]] = {}


class Overlay(_Table):
    file: str = ""
    published: Published | None = None
    settings: Settings = Settings()
    patches: list[Patch] = []
    deprecated: list[str] = []
    errors: dict[str, int] = {}
    methods: dict[str, MethodFacts] = {}
    defaults: dict[str, Any] = {}
    any_json: list[str] = []
    plain_dicts: list[str] = []
    without_stubs: list[str] = []
    core_methods: list[str] = []
    enum_order: dict[str, list[str]] = {}
    summaries: dict[str, str] = {}
    projection: ProjectionRules = ProjectionRules()
    results: dict[str, str] = {}
    attachments: dict[str, str] = {}

    @classmethod
    def read(cls, path: Path) -> "Overlay":
        try:
            return cls.model_validate(
                tomllib.loads(read_bytes(path).decode("utf-8-sig")) | {"file": str(path)}
            )
        except ValidationError as error:
            raise InputError(f"{path} is not a valid overlay: {first_problem(error)}") from error
        except ValueError as error:
            raise InputError(f"{path} is not TOML in UTF-8: {error}") from error

    def subjects(self) -> Iterator[str]:
        """Every type and field that an entry names."""
        rules = self.projection
        yield from (*self.deprecated, *self.defaults, *self.any_json, *self.plain_dicts, *self.enum_order)
        yield from (*self.summaries, *self.results.values(), *self.attachments, *self.attachments.values())
        yield from (*rules.fills, *rules.essential, *rules.bridges, *rules.before_dropping, *rules.known_gaps)
        yield from rules.kept
        yield from (facts.result for facts in self.methods.values() if facts.result)

    def check(self, models: Sequence[Model]) -> None:
        """An entry that matches nothing in any of these models is a mistake."""
        methods = {name for model in models for name in model.methods}
        unmatched = [
            name
            for name in (*self.methods, *self.results, *self.without_stubs, *self.core_methods)
            if name not in methods
        ]
        unmatched += [s for s in self.subjects() if all(find(s, model.types) is None for model in models)]
        if unmatched:
            raise InputError(f"{self.file}: the entry for {unmatched[0]} matches nothing")


def find(subject: str, types: Types) -> Schema | None:
    """The schema of `Type` or `Type.key`."""
    name, dot, key = subject.partition(".")
    schema = types.get(name)
    return schema.get("properties", {}).get(key) if schema and dot else schema


def settings_of(overlays: Sequence[Overlay]) -> Settings:
    stated = [overlay.settings.model_dump(exclude_unset=True) for overlay in reversed(overlays)]
    return Settings(**ChainMap(*stated))


def rules_of(overlays: Sequence[Overlay]) -> ProjectionRules:
    """The projection rules of them all."""
    combined: dict[str, Any] = {}
    for overlay in overlays:
        for key, entries in overlay.projection:
            combined[key] = (
                combined.get(key, {}) | entries
                if isinstance(entries, dict)
                else combined.get(key, []) + entries
            )
    return ProjectionRules(**combined)


def lay_over(model: Model, inherited: Sequence[Overlay], own: Overlay | None, core: Types) -> Model:
    """A copy of `model` with the overlays' facts. Only the patches of its `own` have to match."""
    model = replace(
        model,
        types=json.loads(json.dumps(model.types)),
        methods=copy.deepcopy(model.methods),
        errors=dict(model.errors),
    )
    types = ChainMap(model.types, dict(core))
    overlays = [*inherited, *([own] if own else [])]
    for method in model.methods.values():
        _restore_meta(method, model, types)
    for overlay in overlays:
        for patch in overlay.patches:
            if not _apply_patch(patch, model.types) and overlay is own:
                raise InputError(f"{overlay.file}: the patch at {patch.at} does not find {patch.old!r} there")
        if overlay is own and overlay.patches:
            _check_patched(model.types, types, overlay)
        _apply_types(overlay, model, types)
        model.errors = (
            overlay.errors | model.errors if model.kind == "revision" else model.errors | overlay.errors
        )
        stated = (subject for subject in overlay.deprecated if find(subject, model.types) is not None)
        model.deprecated = sorted({*model.deprecated, *stated})
    for name, method in model.methods.items():
        _apply_method(name, method, [o.methods[name] for o in overlays if name in o.methods], model, types)
    return model


def _apply_patch(patch: Patch, types: Types) -> bool:
    *steps, last = (step.replace("~1", "/").replace("~0", "~") for step in patch.at.split("/"))
    node: Any = types
    try:
        for step in steps:
            node = node[int(step) if isinstance(node, list) else step]
        key = int(last) if isinstance(node, list) else last
        if node[key] != patch.old:
            return False
    except (LookupError, TypeError, ValueError):
        return False
    node[key] = copy.deepcopy(patch.new)
    return True


def _check_patched(own: Types, known: Types, overlay: Overlay) -> None:
    if problem := first_fault(own, known):
        raise InputError(f"{overlay.file}: after its patches, {problem}")


def _apply_types(overlay: Overlay, model: Model, types: Types) -> None:
    for name in model.types.keys() & overlay.any_json:
        model.types[name] = {}
    for name, order in overlay.enum_order.items():
        values = model.types.get(name, {}).get("enum", [])
        values.sort(key=lambda value: order.index(value) if value in order else len(order))
    for subject, value in overlay.defaults.items():
        # The JSON has lost inheritance, so a type that has all the fields of another counts as one.
        base, _, key = subject.partition(".")
        if find(subject, types) is None:
            continue
        inherited = types[base]["properties"].keys() - {"_meta"}
        for schema in filter(is_object, model.types.values()):
            if key in schema["required"] and inherited <= schema["properties"].keys():
                schema["properties"][key]["fallback"] = value


def _restore_meta(method: Method, model: Model, types: Types) -> None:
    """All params may have `_meta`, which the JSON forgets where a type does not inherit it."""
    base = "RequestParams" if method.is_request else "NotificationParams"
    meta = find(f"{base}._meta", types) or shapes.OPEN_MAP
    for name in shapes.objects_in(ref(method.params), types):
        if name in model.types and not method.embedded:
            model.types[name]["properties"].setdefault("_meta", dict(meta))


def _apply_method(name: str, method: Method, entries: list[MethodFacts], model: Model, types: Types) -> None:
    wanted = None
    for facts in entries:
        if facts.senders:
            method.senders = sorted(facts.senders)
        if facts.result in types and "result" in method.assumed:
            method.result = facts.result
        if facts.name_param in fields_of(method.params, types):
            method.name_param = facts.name_param
        method.assumed = [each for each in method.assumed if getattr(facts, each) is None]
        wanted = wanted if facts.capability is None else facts.capability
    if model.kind == "extension":
        method.capability = ["extensions", model.name]
    else:
        method.capability = _capability(name, method, wanted, types)


def _capability(name: str, method: Method, wanted: list[str] | None, types: Types) -> list[str]:
    """As much of the path as the revision has. `tools/list` suggests `tools` and then `list`."""
    by_server = "client" in method.senders if method.is_request else "server" in method.senders
    owner = ref("ServerCapabilities" if by_server else "ClientCapabilities")
    if wanted is None:
        words = [pascal_case(step) for step in name.removeprefix("notifications/").split("/")]
        wanted = [word[:1].lower() + word[1:] for word in words]
    path = []
    for step in wanted if shapes.name_of(owner) in types else ():
        fields = shapes.resolve(owner, types).get("properties", {})
        key = next((key for key in (step, f"{step}s") if key in fields), None)
        if key is None:
            break
        path.append(key)
        owner = fields[key]
    return path
