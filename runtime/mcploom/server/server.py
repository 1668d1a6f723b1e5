"""`Server`: what an author defines, and the ways to serve it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, Literal, Unpack, overload

from typing_extensions import TypeVar

from mcploom import types
from mcploom.concurrency import current_loop
from mcploom.errors import DefinitionError
from mcploom.jsonrpc import Wire
from mcploom.limits import Limits
from mcploom.protocol import RESOURCE_UPDATED, load_protocol
from mcploom.server import handlers, stdio
from mcploom.server.connection import Connection
from mcploom.server.core import Core, Middleware
from mcploom.server.features import mounting
from mcploom.server.features.catalog import Catalog, NamedCatalog
from mcploom.server.features.entry import Entry, FunctionEntry, Options, check_options
from mcploom.server.features.prompts import Prompt
from mcploom.server.features.resources import Resource, ResourceOptions, Resources, cache_hints
from mcploom.server.features.tools import Tool, ToolOptions
from mcploom.server.functions.function import Function, suggestion
from mcploom.server.process import run_to_the_end
from mcploom.server.ratelimit import RateLimit
from mcploom.server.request import Channel, Request
from mcploom.server.service import Service
from mcploom.server.tasks.tasks import offer_tasks
from mcploom.server.tasks.tool import TaskTool

if TYPE_CHECKING:
    from mcploom.auth import Verifier
    from mcploom.server.http.app import App
    from mcploom.server.http.guard import HTTPOptions

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Middleware)
Lifespan = TypeVar("Lifespan", default=None)
ListName = Literal["tools", "prompts", "resources"]

_SHORTEST_KEY = 32


class Server(Generic[Lifespan]):
    """Tools, resources and prompts, served to clients of every revision. Any thread may change them."""

    def __init__(
        self,
        name: str,
        *,
        version: str = "0.0.0",
        title: str | None = None,
        description: str | None = None,
        website_url: str | None = None,
        icons: Sequence[types.Icon] | None = None,
        instructions: str | None = None,
        lifespan: Callable[[Any], AbstractAsyncContextManager[Lifespan]] | None = None,
        auth: Verifier | None = None,
        offers: Iterable[ListName] = (),
        page_size: int = 1000,
        ttl: float = 0,
        cache_scope: Literal["private", "public"] = "private",
        rate_limit: RateLimit | None = None,
        limits: Limits | None = None,
        state_key: str | bytes | None = None,
        redis: str | None = None,
        task_file: str | os.PathLike[str] | None = None,
        revisions: Iterable[str] | None = None,
        protocol: ModuleType | None = None,
    ) -> None:
        """
        Args:
            lifespan: Takes the server, and is entered before the first request and left after the last.
            offers: Lists to advertise while they are still empty. Others are once they have an entry.
            ttl: Seconds for which a client may keep a list.
            state_key: Seals `requestState`. By default MCPLOOM_STATE_KEY, or else a new one at each start.
            redis: The URL of the Redis that several workers share. By default MCPLOOM_REDIS_URL.
            task_file: Where tasks are kept without Redis. By default MCPLOOM_TASK_FILE, or the state folder.
            revisions: The revisions to serve, if not all.
            protocol: A package made by `mcploom generate`, in place of the built-in one.
        """
        self.name = name
        self.auth = auth
        self.http_routes: dict[str, Callable[[], Any]] = {}
        loaded = load_protocol(protocol)
        wanted = set(loaded.names if revisions is None else revisions)
        if not wanted or not wanted.issubset(loaded.names):
            raise DefinitionError(f"revisions= takes some of {', '.join(loaded.names)}")
        if page_size < 1:
            raise DefinitionError("page_size must be at least 1")
        info: Wire = {"name": name, "version": version, "title": title, "description": description}
        info |= {"websiteUrl": website_url, "icons": [icon.to_wire() for icon in icons] if icons else None}
        state_key = state_key or os.environ.get("MCPLOOM_STATE_KEY")
        task_file = task_file or os.environ.get("MCPLOOM_TASK_FILE")
        self._core = core = Core(
            protocol=loaded,
            revisions=tuple(each for each in loaded.names if each in wanted),
            info={key: value for key, value in info.items() if value is not None},
            instructions=instructions,
            hints=cache_hints(ttl, cache_scope),
            limits=limits or Limits(),
            rate_limit=rate_limit,
            state_key=_derive_key(state_key),
            has_stated_key=bool(state_key),
            redis=redis or os.environ.get("MCPLOOM_REDIS_URL") or None,
            task_file=Path(task_file).absolute() if task_file else None,
            lifespan=lifespan and partial(lifespan, self),
        )
        self._tools = NamedCatalog(core, "tool", "tools/call", page_size)
        self._prompts = NamedCatalog(core, "prompt", "prompts/get", page_size)
        self._resources = Resources(core, page_size)
        self._services: dict[object, Service] = {}
        self._tools.observers.append(self._offer_tasks)
        for catalog in (self._prompts, self._resources.templates):
            catalog.observers.append(self._offer_completion)
        openers = {
            "tools": self._tools.open,
            "prompts": self._prompts.open,
            "resources": self._resources.open,
        }
        for each in offers:
            if each not in openers:
                raise DefinitionError(f"offers= takes a list of some of {', '.join(openers)}")
            openers[each]()

    @overload
    def tool(self, name: F, /) -> F: ...
    @overload
    def tool(self, name: str | None = None, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, name: Any = None, **options: Any) -> Any:
        """Serves a function as a tool, and returns it unchanged."""
        return _decorator(self.add_tool, name, options)

    def add_tool(
        self, function: Callable[..., Any], name: str | None = None, **options: Unpack[ToolOptions]
    ) -> None:
        check_options(options, ToolOptions)
        tool = (TaskTool if options.get("task") else Tool)(self._core, function, name, options)
        self._tools.add(tool.definition["name"], tool, options.get("replace", False))

    def _offer_tasks(self, name: str, tool: Entry | None) -> None:
        if getattr(tool, "task", False):
            offer_tasks(self._core)

    def remove_tool(self, name: str) -> None:
        self._tools.remove(name)

    @overload
    def prompt(self, name: F, /) -> F: ...
    @overload
    def prompt(self, name: str | None = None, **options: Unpack[Options]) -> Callable[[F], F]: ...
    def prompt(self, name: Any = None, **options: Any) -> Any:
        """Serves a function as a prompt, and returns it unchanged."""
        return _decorator(self.add_prompt, name, options)

    def add_prompt(
        self, function: Callable[..., Any], name: str | None = None, **options: Unpack[Options]
    ) -> None:
        check_options(options, Options)
        prompt = Prompt(self._core, function, name, options)
        self._prompts.add(prompt.definition["name"], prompt, options.get("replace", False))

    def remove_prompt(self, name: str) -> None:
        self._prompts.remove(name)

    def resource(self, uri: str, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Serves a function under a URI or an RFC 6570 template, and returns it unchanged."""
        if not isinstance(uri, str):
            raise DefinitionError('resource needs a URI, as in @server.resource("notes://{id}")')
        return _after(lambda function: self.add_resource(uri, function, **options))

    def add_resource(self, uri: str, source: object, **options: Unpack[ResourceOptions]) -> None:
        """`source` is a function, or the contents: text, bytes, a model, or the `Path` of a file."""
        check_options(options, ResourceOptions)
        resource = Resource(self._core, uri, source, options)
        catalog = self._resources.templates if "uriTemplate" in resource.definition else self._resources.fixed
        catalog.add(uri, resource, options.get("replace", False))
        if options.get("replace") and not resource.template.names:
            self.resource_updated(uri)

    def remove_resource(self, uri: str) -> None:
        self._resource_catalog(uri).remove(uri)

    def _resource_catalog(self, uri: str) -> Catalog[Entry]:
        templates = self._resources.templates
        return templates if "{" in uri or uri in templates.entries else self._resources.fixed

    def resource_updated(self, uri: str) -> None:
        """Tells the clients that watch `uri`."""
        self._core.publish(RESOURCE_UPDATED, {"uri": str(uri)})

    def list_changed(self, name: ListName) -> None:
        """For a list that a skeleton serves. Adding and removing entries does this by itself."""
        self._core.publish(f"notifications/{name}/list_changed", {})

    def complete(self, target: str, argument: str) -> Callable[[F], F]:
        """Suggests values for an argument of a prompt, or a variable of a template.

        The function takes the text typed so far and then, by name, any other arguments that it needs.
        """
        entry = self._prompts.entries.get(target) or self._resources.templates.entries.get(target)
        if not isinstance(entry, FunctionEntry):
            raise DefinitionError(f"There is no prompt or resource template {target!r} to complete")
        known = entry.function.schema["properties"]
        if argument not in known and not entry.function.signature.takes_extras:
            raise DefinitionError(f"{target} has no argument {argument!r}.{suggestion(argument, known)}")

        def add(function: Callable[..., Any]) -> None:
            completer = Function(self._core, function)
            if not completer.signature.parameters:
                raise DefinitionError(f"{completer.signature.name} must take the text typed so far")
            entry.completers[argument] = completer

        return _after(add)

    def _offer_completion(self, *change: object) -> None:
        if "completion/complete" not in self._core.routes:
            self._core.route("completion/complete", self._complete, is_feature=True)

    async def _complete(self, request: Request) -> Wire:
        reference = request.params["ref"]
        if reference["type"] == "ref/prompt":
            return await self._prompts.get(reference["name"]).complete(request)
        return await self._resource_catalog(reference["uri"]).get(reference["uri"]).complete(request)

    def middleware(self, function: M) -> M:
        """Wraps every request in `async def function(ctx, call_next)`. The first added is outermost."""
        self._core.middleware.append(function)
        return function

    def method(self, name: str) -> Callable[[F], F]:
        """Serves a method of your own, or receives a notification. Its params are the arguments."""
        core = self._core
        return _after(lambda function: core.add_route(name, handlers.custom_route(core, name, function)))

    def route(self, path: str) -> Callable[[F], F]:
        """Answers GET on an HTTP path, such as a health check, with text or JSON. It needs no token."""
        return _after(partial(self.http_routes.__setitem__, path.rstrip("/")))

    def implement(self, skeleton: object) -> None:
        """Serves and advertises what a subclass of a generated `ServerSkeleton` overrides."""
        handlers.implement(self._core, skeleton)

    def mount(self, other: Server[Any], prefix: str | None = None) -> None:
        """Serves another server's entries too. Tools and prompts are named `prefix_name`."""
        if other.auth is not None and other.auth is not self.auth:
            raise DefinitionError(f"Mounting would bypass the auth of {other.name}: give both the same one")
        pairs = list(zip(self._catalogs(), other._catalogs(), strict=True))
        mounting.mount(self._core, other._core, pairs, prefix)

    def _catalogs(self) -> list[Catalog[Entry]]:
        return [self._tools, self._prompts, self._resources.fixed, self._resources.templates]

    async def _acquire(self) -> Service:
        """The service of the running event loop. Release it afterwards."""
        loop = current_loop()
        if loop not in self._services:
            self._services[loop] = Service(self._core, partial(self._services.pop, loop))
        service = self._services[loop]
        await service.acquire()
        return service

    @asynccontextmanager
    async def connect(self, send: Callable[[bytes], Awaitable[None]]) -> AsyncIterator[Connection]:
        """Serves any transport: give each message to `connection.receive`, and pass on what is sent."""
        service = await self._acquire()
        connection = Connection(service, _Forwarding(send))
        try:
            yield connection
        finally:
            await connection.aclose()
            await service.release()

    async def serve_stdio(self) -> None:
        """Serves on the running event loop, asyncio or trio, until standard input ends."""
        wire = stdio.claim_wire()
        service = await self._acquire()
        try:
            await stdio.serve(service, wire)
        finally:
            await service.release()

    def asgi(self, **options: Unpack[HTTPOptions]) -> App:
        """An ASGI app for Streamable HTTP. It can be mounted in another, with no lifespan wiring."""
        from mcploom.server.http.app import App

        return App(self._acquire, self._tools, self.auth, self.http_routes, options)

    def run(
        self,
        transport: Literal["stdio", "http", "streamable-http"] = "stdio",
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        workers: int = 1,
        **options: Unpack[HTTPOptions],
    ) -> None:
        """Serves until standard input ends, or the process is told to stop."""
        if transport == "stdio":
            run_to_the_end(self.serve_stdio())
        elif transport in ("http", "streamable-http"):
            from mcploom.server.http.serving import serve

            serve(self.asgi(**options), self._core, host, port, workers)
        else:
            raise DefinitionError(f'The transport must be "stdio" or "http", not {transport!r}')


class _Forwarding(Channel):
    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send

    async def send(self, data: bytes) -> None:
        await self._send(data)


def _after(register: Callable[[Any], object]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        register(function)
        return function

    return decorate


def _decorator(add: Callable[..., None], name: Any, options: Wire) -> Any:
    """With or without parentheses."""
    if callable(name):
        return _after(partial(add, **options))(name)
    return _after(partial(add, name=name, **options))


def _derive_key(secret: str | bytes | None) -> bytes:
    if not secret:
        return os.urandom(32)
    if len(secret) < _SHORTEST_KEY:
        raise DefinitionError(f"state_key (MCPLOOM_STATE_KEY) needs at least {_SHORTEST_KEY} characters")
    return hashlib.sha256(secret.encode() if isinstance(secret, str) else secret).digest()
