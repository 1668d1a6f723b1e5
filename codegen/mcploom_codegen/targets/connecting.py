"""Reaching the server that a TARGET names, and getting its contract."""

import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mcploom_codegen.errors import InputError
from mcploom_codegen.targets.loading import PythonTarget
from mcploom_codegen.targets.parsing import (
    COMMAND_PREFIX,
    CommandTarget,
    ConfigTarget,
    ContractTarget,
    Target,
    UrlTarget,
    parse_target,
)
from mcploom_codegen.terminal import printable

if TYPE_CHECKING:
    from mcploom.client import Client
    from mcploom.host.config import Endpoint
    from mcploom.server import Server
    from mcploom_codegen.contracts import Contract


def endpoint_of(
    target: Target, env: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None
) -> "Endpoint":
    """How to reach a live TARGET, with more variables for its process or more headers for its URL."""
    from mcploom.client import Stdio
    from mcploom.errors import ConfigError
    from mcploom.host.config import Endpoint

    match target:
        case ContractTarget(path):
            raise InputError(f"{path} is not a running server: a contract only describes one")
        case PythonTarget():
            # In a process of its own, so that two versions of a server share no modules.
            command, *args = target.command()
            endpoint = Endpoint(Stdio(command, args, env=dict(os.environ)))
        case CommandTarget(words):
            endpoint = Endpoint(Stdio(words[0], words[1:]))
        case UrlTarget(url):
            endpoint = Endpoint(url)
        case ConfigTarget(config, name):
            try:
                endpoint = config.endpoint(name)
            except ConfigError as error:
                raise InputError(str(error)) from None
    if isinstance(endpoint.server, str):
        if env:
            raise InputError("--env is for a server that is started here, not for a URL")
        return endpoint.with_headers(headers or {})
    if headers:
        raise InputError("--header is for a server at a URL")
    return Endpoint(replace(endpoint.server, env={**(endpoint.server.env or {}), **(env or {})}))


@asynccontextmanager
async def connect(
    text: str,
    *,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    on_stderr: Callable[[str], None] | None = None,
    **options: Any,
) -> AsyncIterator["Client"]:
    """An open client for a live TARGET. `options` are those of `Client`."""
    from mcploom.errors import ServerExitedError

    target = parse_target(text)
    endpoint = endpoint_of(target, env, headers)
    if not isinstance(endpoint.server, str):
        endpoint = replace(endpoint, server=replace(endpoint.server, on_stderr=on_stderr))
    client = endpoint.client(**options)
    try:
        await client.connect()
    except ServerExitedError as error:
        if isinstance(target, PythonTarget) and error.exit_code == 2:
            # `mcploom run` has said why it cannot load the file.
            raise InputError(printable(re.sub("(?m)^Error: ", "", error.stderr, count=1))) from None
        raise
    try:
        yield client
    finally:
        await client.aclose()


async def contract_of(client: "Client") -> "Contract":
    from mcploom.errors import MethodNotFoundError
    from mcploom_codegen.contracts import Contract

    offers = client.server_capabilities
    lists: dict[str, Any] = {}
    for key, offer, fetch in (
        ("tools", offers.tools, client.list_tools),
        ("prompts", offers.prompts, client.list_prompts),
        ("resources", offers.resources, client.list_resources),
        ("resourceTemplates", offers.resources, client.list_resource_templates),
    ):
        try:
            lists[key] = [] if offer is None else (await fetch()).to_wire()[key]
        except MethodNotFoundError:
            lists[key] = []
    return Contract.from_wire(lists, source="the server")


def fetch_contract(
    target: "str | Server[Any]",
    *,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> "Contract":
    """The contract of any TARGET, or of a server in this process. It also works inside an event loop."""
    from mcploom_codegen.contracts import Contract

    if isinstance(target, str) and isinstance(parsed := parse_target(target), ContractTarget):
        return Contract.read(parsed.path)

    import anyio.from_thread

    from mcploom.client import Client
    from mcploom.errors import MCPError

    async def fetch() -> Contract:
        opening = connect(target, env=env, headers=headers) if isinstance(target, str) else Client(target)
        async with opening as client:
            return await contract_of(client)

    try:
        with anyio.from_thread.start_blocking_portal() as portal:
            return portal.call(fetch)
    except MCPError as error:
        name = target.removeprefix(COMMAND_PREFIX) if isinstance(target, str) else target.name
        raise InputError(printable(f"cannot get the contract of {name}: {error}")) from None
