"""A part of the package is a folder with `types`, `client` and `server`.

The root has the merged ones, and each revision and extension has its own.
"""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mcploom_codegen.models import Method, Model
from mcploom_codegen.models.derive import INPUT_REQUIRED
from mcploom_codegen.pipeline import shapes
from mcploom_codegen.pipeline.classes import ClassWriter, Definition, Module
from mcploom_codegen.pipeline.render import render
from mcploom_codegen.pipeline.shapes import Types

from .methods import MethodView, add_signature
from .tailor import BASE_TYPES

_LAYERS = {
    "_core": "The types that every connection and every tool call needs.",
    "_features": "The params and results of the other methods.",
    "_messages": "Whole messages, their unions, and the types that no method uses.",
}


@dataclass
class Part:
    folder: str
    types: Types
    methods: Mapping[str, Method]
    docs: Mapping[str, str]
    model: Model | None = None
    """None for the merged part."""
    core: "Part | None" = None
    """The merged part, for an extension."""
    modules: dict[str, Module] = field(default_factory=dict)

    @property
    def types_module(self) -> str:
        return self.folder.replace("/", ".") + "types"

    @property
    def known(self) -> Types:
        return {**BASE_TYPES, **(self.core.types if self.core else {}), **self.types}

    @property
    def definitions(self) -> Mapping[str, Definition]:
        modules = [*self.modules.values(), *(self.core.modules.values() if self.core else ())]
        return ChainMap(*(module.definitions for module in modules))

    def payloads(self, methods: Collection[str]) -> list[str]:
        """The types that the params and results of these methods use."""
        chosen = [method for name, method in self.methods.items() if name in methods]
        roots = [name for method in chosen for name in (method.params, method.result) if name]
        return shapes.reachable(roots, self.known)

    def add_classes(self, writer: ClassWriter, core_methods: Collection[str]) -> None:
        """The merged types go into layers, so that a program pays at start-up only for those that it uses."""
        layers: dict[str, Collection[str]] = {"types": self.types}
        if self.model is None:
            features = [*self.payloads(self.methods), *shapes.reachable([INPUT_REQUIRED], self.types)]
            layers = dict(zip(_LAYERS, (self.payloads(core_methods), features, self.types), strict=True))
        left = dict(self.types)
        for layer, names in layers.items():
            own = {name: left.pop(name) for name in names if name in left}
            imported = {name: schema for name, schema in self.known.items() if name not in own}
            self.modules[layer] = writer.add(own, self.docs, imported)

    def render(self, template: str, /, depth: int = 0, **context: Any) -> str:
        model = self.model
        if model:
            context |= {"name": model.name, "sources": [f"sha256 of the schema: {model.source.sha256}"]}
        root = "." * (self.folder.count("/") + 1 + depth)
        return render(f"bindings/{template}.py.jinja", origin=model and model.name, root=root, **context)

    def type_files(self) -> Iterator[tuple[str, str]]:
        if self.model:
            doc = f"The types of {self.model.kind} {self.model.name}."
            imports = {"...types": sorted(self.known.keys() - self.types.keys() - BASE_TYPES.keys())}
            module = self.modules["types"]
            yield f"{self.folder}types.py", self.render("types", module=module, doc=doc, borrowed=imports)
            return
        earlier: dict[str, list[str]] = {}
        for layer, module in self.modules.items():
            text = self.render("types", depth=1, module=module, doc=_LAYERS[layer], borrowed=earlier)
            yield f"types/{layer}.py", text
            earlier[f".{layer}"] = sorted(module.definitions)
        yield (
            "types/__init__.py",
            self.render("merged_types", layers={".._base": ["Capability", "Model"]} | earlier),
        )

    def side_files(
        self, views: Sequence[MethodView], without_stubs: Collection[str]
    ) -> Iterator[tuple[str, str]]:
        model, known, definitions = self.model, self.known, self.definitions
        for view in views:
            add_signature(view, known, definitions)
        used = {*self.payloads(self.methods), *known.keys() & {INPUT_REQUIRED}} - BASE_TYPES.keys()
        progress = self.methods.get("notifications/progress")
        for side, peer in (("client", "server"), ("server", "client")):
            skipped = without_stubs if side == "client" and model is None else ()
            text = self.render(
                "side",
                side=side,
                scope=f", in {model.kind} {model.name}" if model else "",
                extension=model.name if model and self.core else None,
                sent=[view for view in views if side in view.facts.senders and view.name not in skipped],
                received=[view for view in views if peer in view.facts.senders],
                defines_options=side == "client" and model is None,
                progress=progress.params if progress else "Any",
                type_names=sorted(used & self.types.keys()),
                core_names=sorted(used - self.types.keys()),
            )
            yield f"{self.folder}{side}.py", text
