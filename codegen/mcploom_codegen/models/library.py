"""Finding models and their overlays: the embedded ones, a project's own, and those of a generated package."""

import copy
import hashlib
import json
from collections import ChainMap
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mcploom_codegen.assets import asset_folder
from mcploom_codegen.errors import InputError
from mcploom_codegen.files import read_bytes
from mcploom_codegen.pipeline.shapes import Types, reachable

from .derive import derive
from .known_names import with_known_names
from .model import DATE, FORMAT_KEY, Model, Source, extension_module, is_extension, is_model, is_revision
from .overlays import Overlay, lay_over

MAX_SCHEMA_SIZE = 8 * 2**20


class Library:
    """The models and overlays of some `schema/` folders. A later folder wins."""

    def __init__(self, folders: Iterable[Path] | None = None) -> None:
        self._models: dict[str, Model] = {}
        self._overlays: dict[str, Overlay] = {}
        for folder in [asset_folder("schema")] if folders is None else folders:
            for path in (*sorted(folder.glob("*.json")), *sorted(folder.glob("extensions/*.json"))):
                # A project's schema/ may hold other files too.
                if self.is_model_file(path):
                    self.add(Model.from_json(_parse(read_bytes(path), str(path)), str(path)))
            for path in sorted(folder.glob("overlays/**/*.toml")):
                key = path.relative_to(folder / "overlays").with_suffix("").as_posix()
                self._overlays[key] = Overlay.read(path)

    @staticmethod
    def is_model_file(path: Path) -> bool:
        return FORMAT_KEY.encode() in read_bytes(path).replace(b"\0", b"")

    def add(self, model: Model, overlay: Path | None = None) -> None:
        for other in self._models.values():
            if other.module == model.module and other.name != model.name:
                raise InputError(f"{model.name} and {other.name} would both be generated as {model.module}")
        self._models[model.name] = model
        if overlay:
            self._overlays[file_stem(model)] = Overlay.read(overlay)
        self.__dict__.pop("revisions", None)

    def derive(self, content: bytes, where: str, name: str, url: str | None = None) -> Model:
        """The model of a schema file, for the revision or extension `name`. It is not added."""
        document = _parse(content, where)
        source = Source(url, hashlib.sha256(content).hexdigest())
        published = (overlay.published for overlay in self._overlays.values() if overlay.published)
        source.url = next((each.url for each in published if each.sha256 == source.sha256), url)
        try:
            return derive(document, name, source, core=() if is_revision(name) else self.saved("revision"))
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        except RecursionError as error:
            raise InputError(f"{where} is nested too deeply") from error

    def saved(self, kind: str) -> list[Model]:
        """Without their overlays."""
        return [model for _, model in sorted(self._models.items()) if model.kind == kind]

    def revision(self, name: str) -> Model:
        """Without its overlays."""
        known = {model.name: model for model in self.saved("revision")}
        if name not in known:
            raise InputError(f"there is no model of revision {name}; there are {', '.join(known)}")
        return known[name]

    @cached_property
    def revisions(self) -> list[Model]:
        """With their overlays applied, oldest first."""
        return [self.complete(model) for model in self.saved("revision")]

    def extensions(self, core: Types) -> list[Model]:
        return [self.complete(model, core) for model in self.saved("extension")]

    def complete(self, model: Model, core: Types | None = None) -> Model:
        """`model` as it is generated: in the names of earlier revisions, and with its overlays."""
        earlier = [each for each in self.saved("revision") if each.name < model.name]
        if model.kind == "revision" and earlier and not self.is_published(model):
            published = filter(self.is_published, self.saved("revision"))
            previous = self.complete(earlier[-1])
            known = {name for each in (*published, previous) for name in each.types}
            known -= {new for _, new in previous.renamed}
            model = with_known_names(model, previous, known)
        return self.overlaid(model, core)

    def overlaid(self, model: Model, core: Types | None = None) -> Model:
        """`model` with the overlays that apply to it."""
        own = self.own_overlay(model)
        inherited = [overlay for overlay in self.overlays_of(model) if overlay is not own]
        if model.kind == "revision":
            model = self._with_known_facts(model)
        if model.kind == "extension":
            inherited = [Overlay(defaults=self.common.defaults)]
            core = core or self.revisions[-1].types
            if missing := [name for name in model.core if name not in core]:
                raise InputError(f"{model.name} uses {missing[0]}, which none of these revisions has")
        elif own and own.published and not self.is_published(model):
            # Another state of the schema than the one that the overlay was written for.
            return lay_over(model, [*inherited, own], None, {})
        if own:
            own.check([model] if model.kind == "revision" else [model, *self.saved("revision")])
        return lay_over(model, inherited, own, core or {})

    def extended(self, extension: Model) -> Model:
        """The newest revision with an extension in it. Overlay entries that no longer fit are passed over."""
        newest = self.revisions[-1]
        known = ChainMap(*(model.types for model in reversed(self.revisions)))
        if missing := [name for name in extension.core if name not in known]:
            raise InputError(f"{extension.name} uses {missing[0]}, which none of these revisions has")
        core = newest.types | {name: known[name] for name in reachable(extension.core, known)}
        overlays = [Overlay(defaults=self.common.defaults), self.overlays_of(extension)[-1]]
        own = lay_over(extension, overlays, None, core)
        return replace(
            newest,
            methods=newest.methods | own.methods,
            errors=newest.errors | own.errors,
            types=core | own.types,
            inline=[*newest.inline, *own.inline],
            deprecated=[*newest.deprecated, *own.deprecated],
        )

    def _with_known_facts(self, model: Model) -> Model:
        """What a draft's schema leaves open about a method, as the released revisions have it."""
        methods = copy.deepcopy(model.methods)
        for other in filter(self.is_published, reversed(self.saved("revision"))):
            for name, method in methods.items():
                known = other.methods.get(name)
                if known and "senders" in method.assumed and "senders" not in known.assumed:
                    method.senders = known.senders
                    method.assumed.remove("senders")
                if known and "result" in method.assumed and not known.assumed and known.result in model.types:
                    method.result = known.result
                    method.assumed.remove("result")
        return replace(model, methods=methods)

    @property
    def common(self) -> Overlay:
        return self._overlays.get("common") or Overlay()

    def own_overlay(self, model: Model) -> Overlay | None:
        return self._overlays.get(file_stem(model))

    def overlays_of(self, model: Model) -> list[Overlay]:
        """The common overlay, those of earlier revisions, then its own."""
        if model.kind == "extension":
            return [self.common, self.own_overlay(model) or Overlay()]
        dated = sorted(key for key in self._overlays if is_revision(key) and key <= model.name)
        return [self.common, *(self._overlays[key] for key in dated)]

    def is_published(self, model: Model) -> bool:
        """Whether it is the very schema that an overlay was written for."""
        own = self.own_overlay(model)
        return bool(own and own.published and own.published.sha256 == model.source.sha256)

    def reference(self, model: Model) -> str | None:
        """The page of the specification that lists its methods."""
        own = self.own_overlay(model)
        return own.published.reference if own and own.published else None

    def check_overlays(self) -> None:
        stems = {"common", *map(file_stem, self._models.values())}
        for key, overlay in self._overlays.items():
            if key not in stems:
                raise InputError(f"{overlay.file} matches no model")
        self.common.check(self.revisions)

    def known_name(self, content: bytes, where: str) -> str | None:
        """The revision that a file is: by its hash, or by the last date in its path or URL."""
        digest = hashlib.sha256(content).hexdigest()
        same = (model.name for model in self.saved("revision") if model.source.sha256 == digest)
        in_path = reversed(DATE.findall("/".join(where.replace("\\", "/").split("/")[-2:])))
        return next(same, None) or next(filter(is_revision, in_path), None)

    def name_for(self, content: bytes, where: str, revision: str | None, extension: str | None) -> str:
        """What a schema is to be called, given the options of the command line."""
        if revision and extension:
            raise InputError("a schema is a revision or an extension: give --revision or --extension")
        if extension is not None:
            if not is_extension(extension):
                raise InputError(
                    f"--extension takes an identifier such as com.example/notes, not {extension!r}"
                )
            return extension
        name = revision or self.known_name(content, where)
        if name is None:
            _parse(content, where)
            raise InputError(f"say what {where} is, with --revision YYYY-MM-DD or --extension ID")
        if not is_revision(name):
            raise InputError(f"--revision takes a date such as 2027-03-01, not {name!r}")
        return name


def enclosing_checkout() -> Path | None:
    """The checkout of mcploom that the current folder is in, relative to it."""
    roots = (Path(*[".."] * depth) for depth in range(len(Path.cwd().parts)))
    return next((root for root in roots if (root / "codegen" / "mcploom_codegen").is_dir()), None)


def project_folder() -> Path:
    """Where new models go: the checkout's `schema/` when run inside one, else `./schema`."""
    return (enclosing_checkout() or Path()) / "schema"


def project_library() -> Library:
    """The embedded models, and the project's own."""
    return Library(dict.fromkeys([asset_folder("schema"), project_folder().resolve()]))


def file_stem(model: Model) -> str:
    """Where its model is under `schema/`, and its overlay under `schema/overlays/`."""
    return model.name if model.kind == "revision" else f"extensions/{extension_module(model.name)}"


def load_model(source: str | Path) -> Model:
    """A revision with its overlays applied, from its name, a model file, or a generated package.

    A package stands for its newest revision, and a revision's subpackage for that one.
    """
    path = Path(source)
    if path.is_dir():
        return load_package(path)[-1]
    library = Library()
    if isinstance(source, str) and is_revision(source) and not path.exists():
        return library.complete(library.revision(source))
    data = _parse(read_bytes(path), str(path))
    if not is_model(data):
        raise InputError(f"{path} is not a model")
    model = Model.from_json(data, str(path))
    return model if "generated" in data else library.complete(model)


def load_package(folder: Path) -> list[Model]:
    """The revisions of a generated package, oldest first. `folder` may be its parent or a subpackage."""
    patterns = ("model.json", "v*/model.json", "*/v*/model.json")
    paths = next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), None)
    if paths is None:
        raise InputError(f"{folder} is not a package made by `mcploom generate`")
    if len({path.parent.parent for path in paths}) > 1:
        raise InputError(f"{folder} holds several generated packages; name one of them")
    return [load_model(path) for path in paths]


def _parse(content: bytes, where: str) -> Any:
    if len(content) > MAX_SCHEMA_SIZE:
        raise InputError(f"{where} is larger than {MAX_SCHEMA_SIZE // 2**20} MiB, the limit for a schema")
    try:
        document = json.loads(content)
        json.dumps(document, ensure_ascii=False).encode()  # Half a surrogate pair cannot go into source code.
        return document
    except ValueError as error:
        raise InputError(f"{where} is not JSON: {error}") from error
    except RecursionError as error:
        raise InputError(f"{where} is nested too deeply") from error
