"""Run as `python widgets.py PACKAGE`: calls what `support.next_revision` adds, then each revision."""

import sys
from importlib import import_module

import anyio

from mcploom import Client, Server

package = import_module(sys.argv[1])
types = import_module(f"{package.__name__}.types")
options = {} if package.__name__ == "mcploom_protocol" else {"protocol": package}
server = Server("shop", **options)


class Shelf(import_module(f"{package.__name__}.server").ServerSkeleton):
    async def list_widgets(self, params, ctx):
        if params.cursor is None:
            return types.ListWidgetsResult(
                widgets=[types.Widget(name="bolt", unit_price=0.5)], next_cursor="2"
            )
        return types.ListWidgetsResult(widgets=[types.Widget(name="nut")])

    async def list_tools(self, params, ctx):
        tool = types.Tool(name="echo", input_schema={"type": "object"}, cost_hint="low")
        return types.ListToolsResult(tools=[tool])

    async def call_tool(self, params, ctx):
        return types.CallToolResult(content=[types.TextContent(text=params.arguments["text"])])


server.implement(Shelf())


async def main():
    async with Client(server, **options) as client:
        result = await client.list_widgets()
        assert type(result) is types.ListWidgetsResult
        print(client.revision, [(widget.name, widget.unit_price) for widget in result.widgets])
    for revision in package.REVISIONS:
        async with Client(server, revision=revision, **options) as client:
            [tool] = (await client.list_tools()).tools
            result = await client.call_tool("echo", {"text": "hi"})
            print(client.revision, tool.cost_hint, result.content[0].text)


if __name__ == "__main__":
    anyio.run(main)
