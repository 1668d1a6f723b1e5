"""Puts the files of a generated package together, in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mcploom_codegen.models import Library, Model
from mcploom_codegen.models.derive import fields_of
from mcploom_codegen.models.overlays import find, rules_of, settings_of
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.classes import ClassWriter
from mcploom_codegen.pipeline.output import MARK
from mcploom_codegen.pipeline.render import format_files, render
from mcploom_codegen.pipeline.shapes import Schema

from . import docs
from .merge import merge
from .methods import MethodView, method_names, table_row
from .parts import Part
from .projection import project, warnings_of
from .tailor import attach, tailored, use_plain_dicts

_SUPPORT = ("_base.py", "_bridges.py", "_steps.py", "table.py")
_OWN_ERRORS = ("MCPError", "ProjectionError", "ProtocolError", "KnownError")


@dataclass
class Bindings:
    files: dict[str, str] = field(default_factory=dict)
    """By their path in the package."""
    warnings: list[str] = field(default_factory=list)


def generate_bindings(library: Library, report: Callable[[str], None] = lambda stage: None) -> Bindings:
    """`report` is told of each stage as it starts."""
    report("Merging the revisions")
    package = _Package(library)
    report("Writing the classes")
    package.write_classes()
    report("Writing tables, projections and stubs")
    files = dict(package.files())
    report("Formatting")
    return Bindings(format_files(files), package.warnings)


def revision_sources(model: Model) -> dict[str, str]:
    """`types.py`, `client.py` and `server.py` of a revision that has its overlays applied."""
    package = _Package(Library(), [model])
    package.write_classes()
    part = package.revisions[0]
    return format_files({name.removeprefix(part.folder): text for name, text in package.modules(part)})


class _Package:
    def __init__(self, library: Library, revisions: list[Model] | None = None) -> None:
        self.library = library
        self.models = revisions or library.revisions
        self.warnings: list[str] = []
        self.merged = merge(self.models)
        extensions = [] if revisions else library.extensions(self.merged.types)
        overlays = library.overlays_of(self.models[-1])
        notes: dict[str, str] = {}
        for model in extensions:
            added = attach(self.merged.types, library.overlays_of(model)[-1].attachments, model.types)
            notes |= dict.fromkeys(added, f"From the extension {model.name}.")
        self.attached = list(notes)
        inline = {name for model in self.models for name in model.inline}
        used = [name for model in extensions for name in model.core]
        used += [name for m in self.merged.methods.values() for name in (m.params, m.result) if name]
        plain = [subject for overlay in overlays for subject in overlay.plain_dicts]
        use_plain_dicts(self.merged.types, plain, [*sorted(self.merged.types.keys() - inline), *used])
        merged_docs = docs.merged_docs(self.merged, self.models, self.summaries(self.models[-1]), notes)
        methods = self.merged.methods
        self.root = Part("", tailored(self.merged.types, methods.values(), {}), methods, merged_docs)
        self.revisions = [self.part(model, f"{model.module}/") for model in self.models]
        self.extensions = [self.part(model, f"extensions/{model.module}/", self.root) for model in extensions]
        self.python_names = method_names(methods)

    def summaries(self, model: Model) -> dict[str, str]:
        overlays = self.library.overlays_of(model)
        own = overlays if model.kind == "revision" else overlays[-1:]
        return {subject: text for overlay in own for subject, text in overlay.summaries.items()}

    def part(self, model: Model, folder: str, core: Part | None = None) -> Part:
        for name, method in model.methods.items():
            guesses = {"senders": f"the {method.senders[0]} sends it", "result": "its result is empty"}
            self.warnings += [
                f"{model.name}: assuming of {name} that {guesses[fact]}; an overlay can state `{fact}`"
                for fact in method.assumed
            ]
        self.warnings += [
            f"{model.name} renames {old} to {new}; it keeps its name, and {new} is an alias"
            for old, new in model.renamed
        ]
        types = tailored(model.types, model.methods.values(), core.types if core else {})
        return Part(folder, types, model.methods, docs.type_docs(model, self.summaries(model)), model, core)

    def write_classes(self) -> None:
        writer = ClassWriter()
        for part in (self.root, *self.revisions, *self.extensions):
            part.add_classes(writer, self.library.common.core_methods)
        writer.write()

    def files(self) -> Iterator[tuple[str, str]]:
        yield "py.typed", ""
        for name in _SUPPORT:
            yield name, render(f"bindings/support/{name}.jinja", origin="")
        names = tuple(model.name for model in self.models)
        yield "__init__.py", self.root.render("package", revisions=names, methods=self.views(self.root))
        yield "errors.py", self.root.render("errors", **self.errors())
        modules = {part.model.name: part.model.module for part in self.extensions if part.model}
        yield "extensions/__init__.py", self.root.render("extensions", modules=modules)
        for part in (self.root, *self.revisions, *self.extensions):
            yield from self.modules(part)
        for part in self.extensions:
            yield f"{part.folder}__init__.py", part.render("extension", methods=self.views(part))
        rules = rules_of(self.library.overlays_of(self.models[-1]))
        rules.kept += self.attached
        projections = {model.name: project(self.merged, model, rules) for model in self.models}
        reviewed = [model.name for model in self.models if self.library.is_published(model)]
        self.warnings += warnings_of(projections, rules, reviewed)
        for part, model in zip(self.revisions, self.models, strict=True):
            table = part.render("revision", methods=self.views(part), facts=self.facts(model))
            yield f"{part.folder}__init__.py", table
            projection = projections[model.name]
            yield f"{part.folder}projection.py", part.render("projection", projection=projection)
            yield f"{part.folder}model.json", model.to_text(depth=2, generated=f"{MARK}. Do not edit.")

    def modules(self, part: Part) -> Iterator[tuple[str, str]]:
        yield from part.type_files()
        yield from part.side_files(self.views(part), self.library.common.without_stubs)

    def views(self, part: Part) -> list[MethodView]:
        names = method_names(part.methods) if part.core else self.python_names
        module_of = dict.fromkeys(part.known, self.root.types_module) | dict.fromkeys(
            part.types, part.types_module
        )
        views = []
        for name, method in part.methods.items():
            model = part.model or next(model for model in reversed(self.models) if name in model.methods)
            doc = docs.method_doc(method, part.docs, self.library.reference(model))
            row = table_row(method, module_of, {} if part.model else self.extension_results(name))
            views.append(MethodView(name, names[name], method, doc, row))
        return views

    def extension_results(self, method: str) -> dict[str, str]:
        """The results that extensions let a core method give, by their `resultType`."""
        results = {}
        for part in self.extensions:
            assert part.model
            name = self.library.overlays_of(part.model)[-1].results.get(method)
            if name and "const" in (tag := find(f"{name}.resultType", part.types) or {}):
                results[tag["const"]] = f"{part.types_module}.{name}"
        return results

    def facts(self, model: Model) -> dict[str, Any]:
        meta: Schema = shapes.resolve(find("RequestParams._meta", model.types) or {}, model.types)
        message = shapes.alternatives(model.types.get("JSONRPCMessage", {}), model.types)
        return {
            "handshake": "initialize" in model.methods,
            "batching": any("items" in each for each in message),
            "required_meta": tuple(meta.get("required", ())),
            **settings_of(self.library.overlays_of(model)).model_dump(),
        }

    def errors(self) -> dict[str, Any]:
        models = [*(part.model for part in self.extensions if part.model), *self.models]
        stated = [
            (name, code) for model in models for name, code in model.errors.items() if name not in _OWN_ERRORS
        ]
        errors = []
        for name, code in sorted(dict(stated).items()):
            having = [model.name for model in self.models if name in model.errors]
            dated = docs.span(having, [model.name for model in self.models])
            errors.append(
                {"name": name, "code": code, "doc": f"Error {code}. {dated}", "details": self.details(name)}
            )
        return {"errors": errors, "by_code": {code: name for name, code in stated}}

    def details(self, error: str) -> str | None:
        """The type of an error's `data`, where it has one."""
        types = self.root.types
        fields = fields_of(error, types) if error in types else {}
        if name := shapes.name_of(fields.get("error", {})):
            fields = fields_of(name, types)
        name = shapes.name_of(fields.get("data", {}))
        return name if name and shapes.is_object(types.get(name, {})) else None
