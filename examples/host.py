"""A host that follows a tool which a server adds while it runs, in both eras of the protocol.

Run it with `python examples/host.py`. It starts this same file as the server.
"""

import sys
from typing import Any

import anyio

from mcploom import Host, Server

server = Server("workshop")


@server.tool
async def install_saw() -> str:
    """Set up the saw."""
    server.add_tool(cut)
    return "The saw is ready."


def cut(length: int, pieces: int) -> float:
    """Cut a plank into equal pieces, and give the length of each."""
    return length / pieces


def approve(server: str, tool: str, arguments: dict[str, Any]) -> bool:
    print(f"  approved: {tool} on {server} with {arguments}")
    return True


async def follow(revision: str) -> None:
    config = {"mcpServers": {"shop": {"command": sys.executable, "args": [__file__, "serve"]}}}
    async with Host.from_config(config, approve=approve, revision=revision) as host:
        print(f"{host.clients['shop'].revision}: {list(host.tools)}")
        await host.call_tool("shop_install_saw")
        await host.wait_for(lambda: "shop_cut" in host.tools)
        print(f"  now: {sorted(host.tools)}")

        [best] = host.search("cutting planks", limit=1)
        result = await host.call_tool(best.name, {"length": 240, "pieces": 3})
        print(f"  {best.name} gave {result.structured_content}")


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        server.run()
    else:
        anyio.run(follow, "2026-07-28")
        anyio.run(follow, "2025-11-25")
