"""One server's entries in another's lists. Calls go on to the first, through its own middleware."""

import dataclasses
import re
from typing import TYPE_CHECKING, Any

from mcploom.errors import DefinitionError, MethodNotFoundError
from mcploom.jsonrpc import Wire
from mcploom.protocol import LIST_CHANGES
from mcploom.server.features.catalog import Catalog
from mcploom.server.features.entry import Entry
from mcploom.server.request import Request

if TYPE_CHECKING:
    from mcploom.server.core import Core

_PREFIX = re.compile(r"[A-Za-z0-9_.\-]*")


class Mounted(Entry):
    def __init__(self, core: "Core", entry: Entry, name: str | None) -> None:
        """`name` is the one that the entry is listed under, or None for one that is found by URI."""
        self._core = core
        self._entry = entry
        self._renamed = {} if name is None else {"name": entry.definition["name"]}
        self.definition = entry.definition if name is None else {**entry.definition, "name": name}
        self.scopes = entry.scopes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    async def serve(self, request: Request, arguments: Wire) -> Wire:
        return await forward(self._core, request, self._renamed)

    async def complete(self, request: Request) -> Wire:
        return await forward(self._core, request, {"ref": {**request.params["ref"], **self._renamed}})


async def forward(core: "Core", request: Request, changes: Wire | None = None) -> Wire:
    if (route := core.routes.get(request.name)) is None:
        raise MethodNotFoundError(f"Method not found: {request.name}")
    await request.service.lifespans.start(core)
    outer, original = request.route, {key: request.params[key] for key in changes or ()}
    request.route = route
    request.replace_params(changes or {})
    try:
        return await core.dispatch(request)
    finally:
        # Another round of input starts from the top again.
        request.route = outer
        request.replace_params(original)


def mount(
    parent: "Core", child: "Core", catalogs: list[tuple[Catalog[Entry], Catalog[Entry]]], prefix: str | None
) -> None:
    """`catalogs` pairs each of the parent's with the child's. Later changes to the child follow."""
    if parent in child.family():
        raise DefinitionError("A server cannot be mounted inside itself")
    if not _PREFIX.fullmatch(prefix or ""):
        raise DefinitionError(f"The prefix {prefix!r} may hold only A-Z a-z 0-9 _ - .")
    if child.rate_limit not in (None, parent.rate_limit):
        raise DefinitionError("Mounting would bypass a rate_limit: give it to the outer server")
    own_handlers = {n: r for n, r in child.routes.items() if not r.is_default and not r.is_feature}
    if core_methods := [name for name, route in own_handlers.items() if route.method and not route.extension]:
        raise DefinitionError(f"A server with its own handler of {core_methods[0]} cannot be mounted")
    links = [_Link(child, outer, inner, prefix) for outer, inner in catalogs]
    for link in links:
        for key in link.inner.entries:
            link.refuse_clash(key)
    for name, route in own_handlers.items():
        parent.add_route(name, dataclasses.replace(route, handle=lambda request: forward(child, request)))
    for link in links:
        link.follow()
    child.observers.append(
        lambda name, params: None if name in LIST_CHANGES else parent.publish(name, params)
    )
    parent.mounted.append(child)


@dataclasses.dataclass
class _Link:
    core: "Core"
    outer: Catalog[Entry]
    inner: Catalog[Entry]
    prefix: str | None
    copies: dict[str, Entry] = dataclasses.field(default_factory=dict)

    def _name(self, key: str) -> str | None:
        # A URI is left as it is, so that links to it in results stay true.
        return f"{self.prefix}_{key}" if self.prefix and "resource" not in self.inner.noun else None

    def _is_ours(self, key: str) -> bool:
        """The parent may have removed the copy, or replaced it with an entry of its own."""
        return key in self.copies and self.outer.entries.get(self._name(key) or key) is self.copies[key]

    def refuse_clash(self, key: str) -> None:
        listed = self._name(key) or key
        if listed in self.outer.entries and not self._is_ours(key):
            raise DefinitionError(f"Both servers have a {self.inner.noun} {listed!r}")
        for guard in self.outer.guards:
            guard(listed)

    def follow(self) -> None:
        for key, entry in self.inner.entries.items():
            self._copy(key, entry)
        self.inner.guards.append(self.refuse_clash)
        self.inner.observers.append(self._copy)

    def _copy(self, key: str, entry: Entry | None) -> None:
        name, is_ours = self._name(key), self._is_ours(key)
        self.copies.pop(key, None)
        if entry is not None:
            self.copies[key] = Mounted(self.core, entry, name)
            self.outer.add(name or key, self.copies[key], replace=is_ours)
        elif is_ours:
            self.outer.remove(name or key)
