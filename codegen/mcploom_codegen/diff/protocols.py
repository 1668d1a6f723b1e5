"""A revision or an extension as one side of a comparison: from a name, a schema, a model or a package."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import mcploom_protocol
from mcploom_codegen.diff.documents import Document
from mcploom_codegen.diff.rules import NARROWED
from mcploom_codegen.diff.shapes import Shape
from mcploom_codegen.diff.structure import Comparison
from mcploom_codegen.errors import InputError
from mcploom_codegen.models import Library, Model, is_model, load_model
from mcploom_codegen.models.overlays import find, settings_of
from mcploom_codegen.models.results import with_results_traced
from mcploom_codegen.pipeline import shapes

_CORE_ONLY = {"ClientRequest", "JSONRPCMessage"}
_UNKNOWN_EXTENSION = "unknown/extension"


@dataclass(frozen=True)
class Protocol:
    model: Model
    """With its overlays applied."""
    bare: Model | None
    """As its schema has it, where that is known."""
    basis: str
    """The embedded revision that it is, or is most like."""
    package: Path | None = None
    """The folder of its generated modules, if it has one."""
    definitions: dict[str, Any] = field(default_factory=dict)
    """Those of its schema file that say more than its model does."""
    extension: Model | None = None
    """If it is one. `model` is then the newest revision with the extension in it."""

    @property
    def resource_not_found(self) -> int:
        return settings_of(library().overlays_of(replace(self.model, name=self.basis))).resource_not_found


class Types:
    """The shapes of a model's types."""

    def __init__(self, model: Model, definitions: dict[str, Any], *, is_new: bool) -> None:
        self.model = model
        self._exact = dict(self.model.types)
        for name, written in definitions.items():
            if name in self._exact:
                self._exact[name] = {"allOf": [self._exact[name], written]}
        # These hold a JSON Schema, so a keyword that they stop naming is still in use.
        fields = filter(None, (find(subject, self.model.types) for subject in library().common.plain_dicts))
        free = [shapes.resolve(each, self.model.types) for each in fields if is_new]
        root = {"$defs": {**definitions, **self._exact}, "definitions": {**definitions, **self._exact}}
        self._document = Document(root, records=True, free_form=free)

    def __getitem__(self, name: str) -> Shape:
        return self._document.shape(self._exact[name])

    def fields(self, name: str | None) -> dict[str, Any]:
        fields: dict[str, Any] = self.model.types.get(name or "", {}).get("properties", {})
        return fields

    def field(self, name: str, key: str) -> tuple[Any, bool]:
        """Its schema, and whether it is required."""
        return self.fields(name).get(key), key in self.model.types.get(name, {}).get("required", ())

    def extends(self, name: str, base: str) -> bool:
        """Whether a type has all the fields of another. It may fix a field's value, or extend `_meta`."""
        ours, theirs = self.fields(name), self.fields(base)
        return bool(theirs) and all(
            key in ours and (key == "_meta" or shapes.without(field, "fallback").items() <= ours[key].items())
            for key, field in theirs.items()
        )


@cache
def library() -> Library:
    return Library()


def read_protocol(path: Path, document: Any) -> Protocol:
    """`document` is the JSON at `path`, if that is a file."""
    known = {model.name: model for model in library().saved("revision")}
    if document is None and not path.is_dir():
        named = library().revision(path.name)
        folder = Path(mcploom_protocol.__path__[0])
        return Protocol(library().complete(named), named, named.name, _bindings(folder, named))
    if is_model(document) and document.get("kind") == "extension":
        return _extension(Model.from_json(document, str(path)), {})
    if document is None or is_model(document):
        model = load_model(path)
        bare = next((each for each in known.values() if each.source.sha256 == model.source.sha256), None)
        return Protocol(model, bare, _basis(model), _bindings(path, model))
    written = document.get("$defs", document.get("definitions"))
    is_extension = isinstance(written, dict) and _CORE_ONLY.isdisjoint(written)
    name = _UNKNOWN_EXTENSION if is_extension else max(known)
    bare = replace(library().derive(json.dumps(document).encode(), str(path), name), descriptions={})
    if is_extension and not bare.methods:
        raise InputError(f"{path} is not an MCP schema: it defines no method")
    if is_extension:
        return _extension(bare, written)
    basis = _basis(bare)
    model = library().overlaid(replace(bare, name=basis))
    return Protocol(model, bare, basis, definitions=_stricter(written, bare))


def _basis(model: Model) -> str:
    """Not by the file's name: an edited copy of an old revision must not get a later one's facts."""
    return max(library().saved("revision"), key=lambda each: _likeness(each, model)).name


def _extension(extension: Model, written: dict[str, Any]) -> Protocol:
    # A schema file does not say which extension it is, and the overlay goes by that.
    for known in library().saved("extension"):
        if not known.methods.keys().isdisjoint(extension.methods):
            extension = replace(extension, name=known.name)
    model = library().extended(extension)
    own = {name: schema for name, schema in written.items() if name in extension.types}
    return Protocol(model, None, model.name, definitions=_stricter(own, model), extension=extension)


def _bindings(folder: Path, model: Model) -> Path | None:
    places = (folder, folder / model.module, *folder.glob(f"*/{model.module}"))
    return next((place for place in places if (place / "model.json").is_file()), None)


def types_of(old: Protocol, new: Protocol) -> tuple[Types, Types]:
    """Overlays go by names and positions, so they would read a respelling of one revision as a change."""
    before, after = old.model, new.model
    if old.basis == new.basis and old.bare and new.bare:
        before, after = old.bare, new.bare
    before, after = with_results_traced(before, after), with_results_traced(after, before)
    return Types(before, old.definitions, is_new=False), Types(after, new.definitions, is_new=True)


def _likeness(one: Model, other: Model) -> float:
    ours, theirs = ({*model.methods, *model.types} for model in (one, other))
    return len(ours & theirs) / len(ours | theirs)


def _stricter(definitions: dict[str, Any], model: Model) -> dict[str, Any]:
    """A model leaves out what a Python type cannot say, such as `uniqueItems`. A file is judged on it too."""
    document = Document({"$defs": definitions | model.types, "definitions": definitions | model.types})
    comparison = Comparison()
    return {
        name: written
        for name, written in definitions.items()
        if name not in model.types
        or any(
            each.finding.effect & NARROWED and each.finding.rule != "field-removed"
            for each in comparison.differences(document.shape(model.types[name]), document.shape(written))
        )
    }
