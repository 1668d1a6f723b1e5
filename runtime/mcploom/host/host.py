"""The host: one client for each server, and one live registry over them all."""

import difflib
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypedDict, Unpack

import anyio

from mcploom import types
from mcploom.client import Client
from mcploom.client.callbacks import Roots, run_callback
from mcploom.concurrency import Background, Signal
from mcploom.errors import (
    CallDeniedError,
    CallTimeoutError,
    DefinitionError,
    InvalidParamsError,
    InvalidValueError,
    TransportError,
)
from mcploom.host import formats
from mcploom.host.config import Config
from mcploom.host.link import KINDS, Link
from mcploom.host.registry import Origin, Registry, legal
from mcploom.jsonrpc import Wire
from mcploom.limits import Limits
from mcploom.uritemplate import URITemplate
from mcploom_protocol.client import CallOptions

if TYPE_CHECKING:
    from mcploom.host.search import Index

Approve: TypeAlias = Callable[[str, str, dict[str, Any]], bool | Awaitable[bool]]
_CLOSING_TIME = 15


class HostOptions(TypedDict, total=False):
    """What every client gets. Each callback takes the server's name before what a client's takes."""

    revision: str | None
    timeout: float | None
    roots: Roots
    log_level: types.LoggingLevel
    limits: Limits
    proxy: Any
    verify: Any
    on_elicit: Callable[[str, Any], Any]
    on_sample: Callable[[str, Any], Any]
    on_log: Callable[[str, Any], Any]


class Host:
    """Connects to several servers at once. One that fails shows in `failures`, and disturbs no other.

    `servers` is a config, or maps names to config entries, URLs, `Stdio`s, `Server`s or unopened `Client`s.
    `approve(server, tool, arguments)` is asked before every tool call, which is sent only on `True`.
    Opening waits `startup_timeout` seconds at most. A server that is slower joins when it is ready.
    """

    def __init__(
        self,
        servers: Mapping[str, Any] | Config,
        *,
        approve: Approve,
        startup_timeout: float = 30,
        **options: Unpack[HostOptions],
    ) -> None:
        if not callable(approve):
            raise TypeError("approve must be a function of (server, tool, arguments)")
        if unknown := options.keys() - HostOptions.__optional_keys__:
            raise TypeError(f"Host has no option {min(unknown)!r}")
        self._config = servers if isinstance(servers, Config) else Config(servers)
        self._approve = approve
        self._startup_timeout = startup_timeout
        self._options = options
        names = self._config.entries
        self._registries: dict[str, Registry[Any]] = {kind: Registry(names) for kind in KINDS}
        self._registries["tools"].shows = self._config.shows_tool
        self._links: dict[str, Link] = {}
        self._open = False
        self._index: Index | None = None
        self._tasks = Background()
        self._changed = Signal()

    @classmethod
    def from_config(
        cls,
        config: str | os.PathLike[str] | Mapping[str, Any],
        *,
        approve: Approve,
        inputs: Mapping[str, str] | None = None,
        startup_timeout: float = 30,
        **options: Unpack[HostOptions],
    ) -> Self:
        """A host for a config file or dict. `inputs` holds the values of VS Code's `${input:id}`."""
        parsed = Config(config, None, inputs) if isinstance(config, Mapping) else Config.read(config, inputs)
        return cls(parsed, approve=approve, startup_timeout=startup_timeout, **options)

    async def __aenter__(self) -> Self:
        if self._open:
            raise TransportError("The host is already open")
        self._open = True
        for name in self._config.entries:
            self._links[name] = Link(name, partial(self._make_client, name), self._registries, self._changed)
            self._tasks.spawn(self._links[name].run)
        try:
            await self.refresh()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._open = False
        self._changed.notify()
        await self._tasks.aclose(_CLOSING_TIME)

    @property
    def tools(self) -> Mapping[str, types.Tool]:
        """Every tool, under the `server_tool` name that it also carries. A snapshot of this moment."""
        return self._registries["tools"].items

    @property
    def prompts(self) -> Mapping[str, types.Prompt]:
        return self._registries["prompts"].items

    @property
    def resources(self) -> Mapping[str, types.Resource]:
        return self._registries["resources"].items

    @property
    def resource_templates(self) -> Mapping[str, types.ResourceTemplate]:
        return self._registries["resource_templates"].items

    @property
    def clients(self) -> Mapping[str, Client]:
        """The connected servers. A call made on one of these does not pass through `approve`."""
        return {name: link.client for name, link in self._links.items() if link.client}

    @property
    def failures(self) -> Mapping[str, Exception]:
        """Why each server that is not working is not."""
        return {name: next(iter(link.faults.values())) for name, link in self._links.items() if link.faults}

    def origin(self, name: str) -> tuple[str, str]:
        """The server that a tool comes from, and the tool's name there."""
        return self._find("tools", name)

    def definition(self, server: str, tool: str) -> types.Tool:
        """A tool as its server lists it, for an `approve` that looks at annotations."""
        listed: types.Tool = self._registries["tools"].listings[server][tool]
        return listed

    def search(self, query: str, limit: int = 10) -> list[types.Tool]:
        """The tools that best match some words, best first."""
        from mcploom.host.search import Index

        if self._index is None or self._index.tools is not self.tools:
            self._index = Index(self.tools)
        return self._index.search(query, limit)

    def anthropic_tools(self, tools: Iterable[types.Tool] | None = None) -> list[Wire]:
        """All tools, or those given, as `tools=` for Anthropic's Messages API."""
        return [formats.for_anthropic(tool) for tool in (self.tools.values() if tools is None else tools)]

    def openai_tools(
        self, tools: Iterable[types.Tool] | None = None, *, api: Literal["chat", "responses"] = "chat"
    ) -> list[Wire]:
        """All tools, or those given, as `tools=` for OpenAI's Chat Completions or Responses API."""
        return [formats.for_openai(tool, api) for tool in (self.tools.values() if tools is None else tools)]

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> types.CallToolResult:
        """Calls a tool if `approve` allows it, and otherwise raises `CallDeniedError`."""
        if not isinstance(arguments, Mapping | None):
            # OpenAI's APIs give a call's arguments as JSON text.
            raise InvalidValueError(
                f"The arguments of {name} must be a dict, not a {type(arguments).__name__}"
            )
        server, tool = await self._locate("tools", name)
        # Copies, so that nobody can change what is sent after it has been shown.
        sent = deepcopy(dict(arguments or {}))
        if await run_callback(self._approve, server, tool, deepcopy(sent)) is not True:
            raise CallDeniedError(f"The call to {name} was not approved")
        with self._using(server) as client:
            return await client.call_tool(tool, sent, **options)

    async def get_prompt(
        self, name: str, arguments: Mapping[str, str] | None = None, **options: Unpack[CallOptions]
    ) -> types.GetPromptResult:
        server, prompt = await self._locate("prompts", name)
        with self._using(server) as client:
            return await client.get_prompt(prompt, dict(arguments or {}), **options)

    async def read_resource(self, name: str, **options: Unpack[CallOptions]) -> types.ReadResourceResult:
        """Reads a resource by its name in `resources`, or by a URI that only one server offers."""
        resources = self._registries["resources"].listings
        templates = self._registries["resource_templates"].listings
        owners = [server for server, listed in resources.items() if name in listed]
        if not owners and name not in self.resources:
            owners = [server for server, listed in templates.items() if any(_fits(name, t) for t in listed)]
        if len(owners) > 1:
            raise InvalidParamsError(f"{' and '.join(owners)} each list {name}: use its name, or `clients`")
        server, uri = (owners[0], name) if owners else await self._locate("resources", name)
        with self._using(server) as client:
            return await client.read_resource(uri, **options)

    async def refresh(self, *servers: str) -> None:
        """Reads the lists of some servers, or of all, again. Tries anew those that could not connect."""
        self._require_open()
        if unknown := set(servers) - self._links.keys():
            raise InvalidParamsError(f"Unknown server {min(unknown)!r}")
        links = [self._links[name] for name in servers or self._links]
        reads = [link.refresh() for link in links]
        with anyio.move_on_after(self._startup_timeout):
            for read in reads:
                await read.wait()
        for link, read in zip(links, reads, strict=True):
            if not read.is_set():
                late = f"Server {link.name!r} was not ready in {self._startup_timeout} s (startup_timeout)"
                link.note_late(CallTimeoutError(late))

    async def wait_for(self, condition: Callable[[], object], timeout: float | None = 60) -> None:
        """Waits until the registry or the failures have changed so that `condition()` is true."""
        with anyio.move_on_after(timeout):
            while not condition():
                self._require_open()
                await self._changed.wait()
            return
        raise CallTimeoutError(f"The host did not reach the awaited state in {timeout} s")

    def _make_client(self, name: str) -> Client:
        entry = self._config.entries[name]
        if isinstance(entry, Client):
            return entry
        options: dict[str, Any] = dict(self._options)
        options |= {
            key: partial(value, name) for key, value in options.items() if key.startswith("on_") and value
        }
        if hasattr(entry, "connect"):  # A Server, whose module a host has no other need of.
            return Client(entry, **options)
        return self._config.endpoint(name).client(**options)

    def _require_open(self) -> None:
        if not self._open:
            raise TransportError("The host is not open: use it inside `async with`")

    @contextmanager
    def _using(self, server: str) -> Iterator[Client]:
        self._require_open()
        link = self._links[server]
        if link.client is None:
            raise TransportError(f"The host is not connected to {server!r}")
        try:
            yield link.client
        except TransportError:
            link.refresh()  # Finds out whether the server is still there.
            raise

    async def _locate(self, kind: str, name: str) -> Origin:
        self._require_open()
        if name not in self._registries[kind].items:
            # The notice of a new item may still be on its way.
            owners = [server for server in self.clients if name.startswith(f"{legal(server)}_")]
            if owners:
                await self.refresh(*owners)
        return self._find(kind, name)

    def _find(self, kind: str, name: str) -> Origin:
        registry = self._registries[kind]
        if name in registry.items:
            return registry.origins[name]
        hints = [f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, registry.items, 1)]
        for server, failure in self.failures.items():
            if name.startswith(f"{legal(server)}_"):
                hints = [f" Server {server!r} failed: {failure}"]
        raise InvalidParamsError(f"Unknown {kind.removesuffix('s')} {name!r}.{''.join(hints)}")


def _fits(uri: str, template: str) -> bool:
    try:
        return URITemplate(template).match(uri) is not None
    except DefinitionError:
        return False
