"""Resources and resource templates."""

from __future__ import annotations

import base64
import math
import mimetypes
import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_origin

from mcploom import types
from mcploom.errors import DefinitionError, InvalidParamsError, InvalidValueError, ResourceNotFoundError
from mcploom.jsonrpc import Wire, too_large
from mcploom.protocol import RESOURCE_UPDATED
from mcploom.server.changes import Filter
from mcploom.server.features.catalog import Catalog, define
from mcploom.server.features.content import Media, as_data, as_text
from mcploom.server.features.entry import Entry, FunctionEntry, Options
from mcploom.server.request import Request
from mcploom.uritemplate import URITemplate, readable

if TYPE_CHECKING:
    from mcploom.server.core import Core

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.\-]*:")
# An absolute path, a drive, a step up (Windows ignores spaces after it), or NUL.
_ESCAPES = re.compile(r"\A[/\\]|\A[A-Za-z]:|(?:\A|[/\\])\.\. *(?:\Z|[/\\])|\0")
_CONTENTS = ("TextResourceContents", "BlobResourceContents")


class ResourceOptions(Options, total=False):
    name: str
    mime_type: str
    annotations: types.Annotations | Mapping[str, Any]
    size: int
    ttl: float
    """Seconds for which a client may keep the contents."""
    cache_scope: Literal["private", "public"]
    unchecked: Collection[str]
    """The variables that may hold `..` or an absolute path, because they are never used as paths."""


def cache_hints(ttl: float, scope: str) -> Wire:
    if not 0 <= ttl < math.inf or scope not in ("private", "public"):
        raise DefinitionError(
            'ttl must be finite and not negative, and cache_scope must be "private" or "public"'
        )
    return {"ttlMs": round(ttl * 1000), "cacheScope": scope}


class Resource(FunctionEntry):
    result_kind = "ReadResourceResult"

    def __init__(self, core: Core, uri: str, source: Any, options: ResourceOptions) -> None:
        self.template = template = URITemplate(uri)
        if not _SCHEME.match(uri) and not options.get("definition"):
            raise DefinitionError(f"{uri!r} is not a URI: it needs a scheme, as in docs://{uri}")
        is_fixed = not callable(source)
        options = {**options, "inline": True} if is_fixed else options
        super().__init__(core, (lambda: source) if is_fixed else source, options)
        signature = self.function.signature
        required = {key for key, each in signature.parameters.items() if each.required}
        if unfilled := required.difference(template.names):
            raise DefinitionError(f"{signature.name} needs {min(unfilled)!r}, which {uri} does not have")
        if (unused := set(template.names) - signature.parameters.keys()) and not signature.takes_extras:
            raise DefinitionError(f"{uri} has {{{min(unused)}}}, so it needs a function with that parameter")
        kinds = {key: each.schema.get("type") for key, each in signature.parameters.items()}
        self.lists = {key for key in kinds if kinds[key] == "array"}
        self.maps = {key for key in kinds if kinds[key] == "object"}
        for variable in (each for expression in template.expressions for each in expression.variables):
            if variable.explode and kinds.get(variable.name) not in (None, "array", "object"):
                raise DefinitionError(
                    f"{{{variable.name}*}} in {uri} gives a list, which its parameter is not"
                )
        self._unchecked = options.get("unchecked", ())
        if isinstance(self._unchecked, str) or not set(self._unchecked) <= set(template.names):
            raise DefinitionError(f"unchecked= takes a list of variables of {uri}")
        self._stated_type = options.get("mime_type")
        self._hints = cache_hints(options.get("ttl", 0), options.get("cache_scope", "private"))
        derived = {
            "uriTemplate" if template.names else "uri": uri,
            "name": options.get("name") or (uri if is_fixed else signature.name),
            "description": signature.description,
            "mimeType": _expected_type(source, type(source) if is_fixed else signature.returns),
        }
        kind = "ResourceTemplate" if "uriTemplate" in (options.get("definition") or derived) else "Resource"
        self.definition = define(core, kind, derived, options, ["annotations", "size"])

    async def serve(self, request: Request, arguments: Wire) -> Wire:
        for name, value in arguments.items():
            texts = (
                [value] if type(value) is str else [*value, *value.values()] if type(value) is dict else value
            )
            if name not in self._unchecked and any(map(_ESCAPES.search, texts)):
                raise InvalidParamsError(
                    f"{name} in the URI could lead out of a folder. If it is no path, the server's author "
                    f"can allow that with unchecked=[{name!r}]"
                )
        return await super().serve(request, arguments)

    async def render(self, request: Request, value: Any) -> Wire:
        uri, mime_type = request.params["uri"], self.definition.get("mimeType")
        if isinstance(value, Path):
            mime_type = mime_type or mimetypes.guess_type(value)[0]
            value = await request.service.threads.run(partial(self._read_file, value))
        if value is None:
            raise ResourceNotFoundError(uri)
        if isinstance(value, Media):
            value, mime_type = value.data, value.mime_type
        if isinstance(value, str):
            contents = {"mimeType": mime_type or "text/plain", "text": str.__str__(value)}
        elif isinstance(value, bytes | bytearray | memoryview):
            blob = base64.b64encode(value).decode()
            contents = {"mimeType": mime_type or "application/octet-stream", "blob": blob}
        elif ready := self._ready_made(value):
            return {"contents": ready, **self._hints}
        else:
            contents = {"mimeType": mime_type or "application/json", "text": as_text(as_data(value))}
        return {"contents": [{"uri": uri, **contents}], **self._hints}

    def _ready_made(self, value: Any) -> list[Wire] | None:
        values = value if isinstance(value, list) else [value]
        is_ready = all(self.core.protocol.kind_of(type(each)) in _CONTENTS for each in values)
        return [each.to_wire() for each in values] if is_ready else None

    def _read_file(self, path: Path) -> str | bytes | None:
        # Unlike `Path.is_file`, this takes a name that is too long as one that does not exist.
        if not os.path.isfile(path):
            return None
        if path.stat().st_size > self.core.limits.max_message_size:
            raise InvalidValueError(too_large(self.core.limits))
        data = path.read_bytes()
        # A type guessed from the name is no guide: it takes TypeScript for video.
        if self._stated_type and not re.search(r"^text/|json|xml|yaml|toml|script", self._stated_type):
            return data
        try:
            return data if b"\0" in data else data.decode()
        except UnicodeDecodeError:
            return data


def _expected_type(source: Any, returns: Any) -> str | None:
    if isinstance(source, Path):
        return mimetypes.guess_type(source)[0]
    if returns is str:
        return "text/plain"
    is_record = hasattr(returns, "__dataclass_fields__") or hasattr(returns, "__total__")
    is_model = hasattr(returns, "model_fields") and not hasattr(returns, "to_wire")
    return "application/json" if is_record or is_model or (get_origin(returns) or returns) is dict else None


class TemplateIndex:
    """Finds the few templates that can match a URI, by the literal text at their two ends."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._by_ends: dict[tuple[str, str], list[tuple[int, int, Any]]] = {}
        for order, entry in enumerate(entries.values()):
            template = entry.template
            ranked = (-template.literal_length, order, entry)
            self._by_ends.setdefault((readable(template.prefix), readable(template.suffix)), []).append(
                ranked
            )
        self._lengths = {(len(prefix), len(suffix)) for prefix, suffix in self._by_ends}

    def candidates(self, uri: str) -> Iterator[Any]:
        """The most specific first."""
        ends = [
            (uri[:head], uri[len(uri) - tail :]) for head, tail in self._lengths if head + tail <= len(uri)
        ]
        return (entry for *_, entry in sorted(each for key in ends for each in self._by_ends.get(key, ())))


class Resources:
    def __init__(self, core: Core, page_size: int) -> None:
        self._core = core
        self.fixed: Catalog[Entry] = Catalog(core, "resource", "resources/list", page_size, self.open)
        self.templates: Catalog[Entry] = Catalog(
            core, "resource template", "resources/templates/list", page_size, self.open
        )
        self._index: list[TemplateIndex] = []
        self.templates.observers.append(self._forget_index)
        core.filters["resourceSubscriptions"] = Filter(RESOURCE_UPDATED, self._watchable)

    def open(self) -> None:
        self._core.route("resources/list", self.fixed.list, is_feature=True)
        self._core.route("resources/templates/list", self.templates.list, is_feature=True)
        self._core.route("resources/read", self._read, may_ask=self._may_ask, is_feature=True)

    def _forget_index(self, *change: object) -> None:
        # A new holder, so that an index that another thread is still building is not kept.
        self._index = []

    def find(self, uri: str) -> tuple[Entry, Wire] | None:
        plain = readable(uri)
        if (fixed := self.fixed.entries.get(uri) or self.fixed.entries.get(plain)) is not None:
            return fixed, {}
        holder = self._index
        if not holder:
            holder.append(TemplateIndex(dict(self.templates.entries)))
        for entry in holder[0].candidates(plain):
            if (values := entry.template.match(uri, entry.lists, entry.maps)) is not None:
                return entry, values
        return None

    def _may_ask(self, request: Request) -> bool:
        found = self.find(request.params["uri"])
        return found is not None and found[0].may_ask

    def _read(self, request: Request) -> Any:
        if (found := self.find(request.params["uri"])) is None:
            raise ResourceNotFoundError(request.params["uri"])
        return found[0].serve(request, found[1])

    async def _watchable(self, request: Request, uris: list[str]) -> list[str]:
        """That a resource has changed is as secret as the resource."""
        # More than the limit are refused afterwards, but repeats do not count towards it.
        for uri in islice(dict.fromkeys(uris), self._core.limits.max_subscriptions):
            if (found := self.find(uri)) and found[0].scopes:
                request.require_scopes(found[0].scopes)
        return uris
