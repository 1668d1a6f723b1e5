"""What `Client` and `SyncClient` have in common: their arguments, and what they know of the server."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from importlib import metadata
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, TypeVar

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from mcploom import types
from mcploom.client.call import check_options
from mcploom.client.callbacks import Callbacks, OnElicit, OnLog, OnSample, Roots
from mcploom.client.caller import Caller
from mcploom.client.listening import Events
from mcploom.client.session import Session
from mcploom.client.settings import Settings
from mcploom.client.tasks import Task
from mcploom.client.tools import CALL_TOOL
from mcploom.client.transports import Route
from mcploom.client.transports.memory import MemoryTransport
from mcploom.client.transports.process import Stdio
from mcploom.client.transports.stdio import StdioTransport
from mcploom.client.wire import to_wire
from mcploom.errors import DefinitionError, TransportError
from mcploom.jsonrpc import Wire
from mcploom.limits import Limits
from mcploom.protocol import SERVER_INFO_KEY, load_protocol
from mcploom_protocol.client import CallOptions
from mcploom_protocol.table import Method

if TYPE_CHECKING:
    import ssl

    import httpx

    from mcploom.server import Server

Stubs = TypeVar("Stubs")


class Watch(TypedDict, total=False):
    """What `listen` reports."""

    tools_list_changed: bool
    prompts_list_changed: bool
    resources_list_changed: bool
    resource_subscriptions: Sequence[str]
    task_ids: Sequence[str]


@cache
def _own_version() -> str:
    return metadata.version("mcploom")


class BaseClient:
    _stubs_name: ClassVar[str]
    _send: Callable[..., Any]

    def __init__(
        self,
        target: "str | Stdio | Server[Any]",
        *,
        revision: str | None = None,
        timeout: float | None = 60,
        max_duration: float | None = None,
        auth: "httpx.Auth | str | None" = None,
        headers: Mapping[str, str] | None = None,
        on_elicit: OnElicit | None = None,
        on_sample: OnSample | None = None,
        roots: Roots | None = None,
        on_log: OnLog | None = None,
        log_level: types.LoggingLevel | None = None,
        info: types.Implementation | Mapping[str, Any] | None = None,
        capabilities: types.ClientCapabilities | Mapping[str, Any] | None = None,
        cache: bool = True,
        proxy: str | None = None,
        verify: "ssl.SSLContext | str | os.PathLike[str] | bool" = True,
        transport: "httpx.AsyncBaseTransport | None" = None,
        limits: Limits | None = None,
        protocol: ModuleType | None = None,
    ) -> None:
        """`target` is a URL, a `Stdio` command or a `Server`. docs/clients.md describes the rest."""
        tables = load_protocol(protocol)
        pinned = tables.revision(revision)
        if revision is not None and pinned is None:
            raise DefinitionError(f"revision= takes one of {', '.join(tables.names)}, not {revision!r}")
        limits = limits or Limits()
        check_options({"timeout": timeout, "max_duration": max_duration})
        callbacks = Callbacks(on_elicit, on_sample, roots, on_log, limits)
        settings = Settings(
            protocol=tables,
            limits=limits,
            timeout=timeout,
            max_duration=max_duration,
            cache=cache,
            info=to_wire(info or {"name": "mcploom", "version": _own_version()}),
            capabilities={**callbacks.capabilities, **to_wire(capabilities or {})},
            log_level=log_level or ("info" if on_log else None),
            callbacks=callbacks,
        )
        if isinstance(target, str):
            from mcploom.client.transports.endpoint import Endpoint
            from mcploom.client.transports.http import EventSourceTransport, StreamableTransport

            endpoint = Endpoint(
                target,
                auth=auth,
                headers=headers,
                proxy=proxy,
                verify=verify,
                transport=transport,
                limits=limits,
            )
            route = Route(
                partial(StreamableTransport, endpoint), partial(EventSourceTransport, endpoint), endpoint
            )
        elif isinstance(target, Stdio):
            route = Route(partial(StdioTransport, target, limits))
        elif hasattr(target, "connect"):
            route = Route(partial(MemoryTransport, target))
        else:
            raise DefinitionError(f"A client takes a URL, a Stdio(...) or a Server, not {target!r}")
        self._types = tables.types
        self._caller = Caller(settings, route, pinned)
        self._declare(getattr(auth, "extension", None))
        if protocol is not None:
            # That package may have methods and keywords that the stubs of this class lack.
            stubs = self.using(getattr(tables.module("client"), self._stubs_name))
            for method in stubs.methods.values():
                if hasattr(stubs, method.python_name):
                    setattr(self, method.python_name, getattr(stubs, method.python_name))

    def using(self, stubs: Callable[[], Stubs]) -> Stubs:
        """An extension's generated stubs, on this client. From now on it declares that extension."""
        generated: Any = stubs
        self._caller.methods.update(generated.methods)
        self._declare(generated.extension)
        bound: Stubs = self._caller.settings.protocol.bind(generated, self._send)
        return bound

    def _declare(self, extension: str | None) -> None:
        if extension is not None:
            capabilities = self._caller.settings.capabilities
            capabilities["extensions"] = {extension: {}, **capabilities.get("extensions", {})}

    @property
    def _session(self) -> Session:
        if self._caller.link.session is None:
            raise TransportError("The client has not connected yet: use it in a `with` block")
        return self._caller.link.session

    @property
    def revision(self) -> str:
        """The revision that was agreed on."""
        return self._session.revision.name

    @property
    def server_info(self) -> types.Implementation | None:
        """The server's name and version, as it gives them."""
        info: Any = (self._session.discovery.get("_meta") or {}).get(SERVER_INFO_KEY)
        try:
            return self._types.Implementation.from_wire(info)  # type: ignore[no-any-return]
        except ValidationError:
            return None

    @property
    def server_capabilities(self) -> types.ServerCapabilities:
        return self._types.ServerCapabilities.from_wire(self._session.capabilities)  # type: ignore[no-any-return]

    @property
    def instructions(self) -> str | None:
        """What the server wants a model to know about it."""
        return self._session.discovery.get("instructions")

    async def _request(self, name: str, params: Mapping[str, Any] | None, options: CallOptions) -> Wire:
        caller = self._caller
        method = caller.methods.get(name) or Method(name)
        result: Wire = await caller.call(method, dict(params or {}), options, caller.complete)
        return result

    async def _notify(self, name: str, params: Mapping[str, Any] | None) -> None:
        await self._caller.call(Method(name, is_request=False), dict(params or {}), {})

    async def _start_task(self, name: str, arguments: Mapping[str, Any] | None, options: CallOptions) -> Task:
        params = {"name": name} if arguments is None else {"name": name, "arguments": arguments}
        task: Task = await self._caller.call(
            self._caller.methods[CALL_TOOL], params, options, self._caller.tools.start
        )
        return task

    def _task(self, id: str) -> Task:
        return Task(self._caller, {"resultType": "task", "taskId": id})

    def _events(self, watch: Watch) -> Events:
        filter: Wire = {}
        for key, value in watch.items():
            if key not in Watch.__annotations__:
                raise TypeError(f"listen() takes {', '.join(Watch.__annotations__)}, not {key}")
            if value:
                many = [value] if isinstance(value, str) else value
                filter[to_camel(key)] = list(dict.fromkeys(many)) if isinstance(many, Iterable) else True
        return Events(self._caller, filter)
