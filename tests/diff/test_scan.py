"""`--scan`. A line that ends in `#!` must be listed, with the words after the mark, and no other may be."""

import shutil
import textwrap
from pathlib import Path

import mcploom_protocol
from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff import compare
from mcploom_codegen.typed import client_source
from tests.diff.support import record

REVISIONS = "2025-11-25", "2026-07-28"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def check(folder, sides, files, scan=None):
    expected = {}
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text := textwrap.dedent(text))
        lines = enumerate(text.splitlines(), 1)
        expected |= {
            (name, number): line.partition("#!")[2].split() for number, line in lines if "#!" in line
        }
    found = {}
    for use in compare(*sides, scan=scan or folder).uses:
        place = Path(use.file).relative_to(folder).as_posix(), use.line
        found[place] = f"{found.get(place, '')} {use.name} {use.advice}"
    assert sorted(found) == sorted(expected)
    for place, words in expected.items():
        assert all(word in found[place] for word in words), found[place]


def test_types_and_fields_under_every_form_of_import(tmp_path):
    source = """
        import mcploom.types
        import mcploom_protocol.types as t
        from typing import Optional, cast
        from mcploom import types
        from mcploom.types import SubscribeRequest as Watch  #! SubscribeRequest method removed
        from mcploom_protocol.v2025_11_25.types import Tool
        from mcploom_protocol.v2026_07_28 import types as migrated

        Watch  #! method removed
        t.ToolExecution  #! definition removed
        mcploom.types.Root(uri="file:///")  #! deprecated
        types.TextContent(text="fine")
        Tool(name="a", input_schema={})
        Tool(
            name="a",
            execution=None,  #! Tool(execution) stop passing
        )
        types.ListToolsResult(tools=[])  #! ttl_ms cache_scope 'private'
        types.ListToolsResult(tools=[], ttl_ms=1, cache_scope="public", result_type="complete")
        migrated.Root

        def read(tool: Tool, maybe: "Optional[types.Tool]", tools: list[Tool], anything):
            tool.name
            tool.execution  #! Tool.execution stop reading
            maybe.execution  #!
            [each.execution for each in tools]  #!
            anything.execution
            cast(Tool, anything).execution  #!
            Tool.from_wire({}).execution  #!
            match anything:
                case types.Tool(execution=None):  #!
                    pass
            if isinstance(anything, Tool):
                anything.execution  #!
    """
    star = """
        from mcploom.types import *
        PingRequest  #! method removed
        Unrelated
    """
    check(tmp_path, REVISIONS, {"app.py": source, "star.py": star})


def test_bare_words_are_not_uses(tmp_path):
    source = '''
        """Mentions SubscribeRequest, ping and tool.execution."""
        import redis
        from mcploom import Client, types
        from mcploom.client import Task
        from elsewhere import SubscribeRequest
        from mcploom_protocol.extensions.tasks.types import GetTaskRequest

        class Tool:
            execution = "ping"

            def ping(self):
                return self.execution  # client.ping()

        def shadowed(types, Client):
            types.SubscribeRequest, Client().ping()

        def rebound():
            client = Client("url")
            client = redis.Redis()
            client.ping(), client.subscribe("x"), Tool().ping(), SubscribeRequest(), Task, GetTaskRequest
    '''
    check(tmp_path, REVISIONS, {"app.py": source})


def test_clients_are_followed_through_modules_attributes_and_calls(tmp_path):
    files = {
        "src/app/__init__.py": "from .links import connect",
        "src/app/links.py": """
            from contextlib import asynccontextmanager
            from mcploom import Client as Base, SyncClient

            shared = SyncClient("url", on_log=print)  #! on_log deprecated

            @asynccontextmanager
            async def connect():
                async with Base("url") as client:
                    yield client
        """,
        "src/app/use.py": """
            from . import connect, links

            class Watcher:
                async def watch(self):
                    await self.client.subscribe("file:///a")  #! resources/subscribe removed

                def __init__(self, client):
                    self.client = client

            async def main():
                async with connect() as client:
                    Watcher(client)
                    await client.ping()  #! ping
                    await client.request("logging/setLevel", {})  #! logging/setLevel
                    await client.request("vendor/ping")
                    for tool in (await client.list_tools()).tools:
                        print(tool.name, tool.execution)  #! Tool.execution
                    client.server_capabilities.tasks  #! capability removed
        """,
        "tests/test_app.py": """
            import app.links
            app.links.shared.ping()  #!
        """,
        ".venv/lib.py": "from mcploom.types import PingRequest",
    }
    check(tmp_path, REVISIONS, files)


def test_a_servers_handlers_and_context(tmp_path):
    source = """
        from mcploom import Context, ResourceNotFoundError  #! -32002 -32602
        from mcploom_protocol.server import ServerSkeleton

        class Handlers(ServerSkeleton):
            async def subscribe(self, params, ctx): ...  #! resources/subscribe removed
            async def list_tools(self, params, ctx): ...
            async def call_tool(self, params, ctx):
                params.task  #! CallToolRequestParams.task removed

        class Other:
            async def subscribe(self, params, ctx): ...

        async def tool(ctx: Context[None]):
            await ctx.report_progress(1)
            await ctx.client.progress(progress=1)
            await ctx.sample("hello")  #! embedded deprecated
            await ctx.info("hello")  #! deprecated
            ctx.client_capabilities.roots.list_changed  #! removed
    """
    check(tmp_path, REVISIONS, {"server.py": source})


def test_a_projects_own_bindings_count_and_are_not_scanned(tmp_path):
    shutil.copytree(
        mcploom_protocol.__path__[0], tmp_path / "wire", ignore=shutil.ignore_patterns("__pycache__")
    )
    check(tmp_path, REVISIONS, {"app.py": "from wire import types\ntypes.PingRequest  #! removed"})


def test_a_file_that_does_not_parse_is_named_and_the_rest_are_scanned(tmp_path):
    (tmp_path / "broken.py").write_text("import mcploom\ndef (:\n")
    (tmp_path / "latin.py").write_bytes(
        b"# coding: latin-1\r\n# \xe9\r\nfrom mcploom.types import PingRequest\r\n"
    )
    report = compare(*REVISIONS, scan=tmp_path)
    assert [(Path(use.file).name, use.line) for use in report.uses] == [("latin.py", 3)]
    (line,) = report.unread
    assert line.startswith(str(tmp_path / "broken.py")) and "not valid Python" in line


def tracker(*, is_new):
    issue = record(["id", "title"], id=STRING if is_new else INTEGER, title=STRING)
    create = record(["title"], title=STRING, **{} if is_new else {"dueDate": STRING})
    search = record(["repo"] * is_new, repo=STRING, limit={**INTEGER, "default": 10 if is_new else 30})
    found = record(["result"], result={"type": "array", "items": issue})
    tools = [
        {"name": "create-issue", "inputSchema": create},
        {"name": "search", "inputSchema": search, "outputSchema": found},
        {"name": "whoami", "inputSchema": record(), "description": f"Version {is_new}"},
        *[{"name": "close", "inputSchema": record()}] * (not is_new),
    ]
    prompts = [{"name": "triage", "arguments": [{"name": "team", "required": is_new}]}]
    templates = [{"name": "issue", "uriTemplate": "issue://v2/{id}" if is_new else "issue://{id}"}]
    return Contract.from_wire({"tools": tools, "prompts": prompts, "resourceTemplates": templates})


TRACKERS = tracker(is_new=False), tracker(is_new=True)


def test_calls_on_a_generated_client(tmp_path):
    (tmp_path / "tracker.py").write_text(client_source(TRACKERS[0], "Tracker"))
    source = """
        from tracker import SyncTracker, Tracker

        async def main(client, file, options):
            async with Tracker(client) as server:
                await server.close()  #! tool removed
                await server.whoami()
                await server.create_issue(title="a")
                await server.create_issue(title="a", due_date="b")  #! create_issue(due_date) stop passing
                await server.create_issue(**options)  #! due_date
                await server.create_issue(**{"title": "a"})
                await server.with_options(timeout=1).close()  #!
                issues = await server.search()  #! search(repo) pass default result[].id
                issues[0].title
                issues[0].id  #! integer string
                await server.triage_prompt()  #! team required
                await server.triage_prompt(team="a")
                await server.read_issue(id="1")  #! issue://v2/{id}
            file.close()
            SyncTracker(client).close()  #!
    """
    check(tmp_path, TRACKERS, {"app.py": source})
    check(tmp_path, TRACKERS, {"app.py": source}, scan=tmp_path / "app.py")


def test_calls_by_name_on_a_plain_client_and_a_host(tmp_path):
    source = """
        from mcploom import Host, SyncClient

        CLOSE = "close"

        def main(other, host: Host):
            client = SyncClient("url")
            client.call_tool(CLOSE)  #! tool removed
            other.call_tool("close")
            client.call_tool("whoami")
            client.call_tool("create-issue", {"title": "close"})
            client.call_tool("create-issue", arguments={"dueDate": "b"})  #! dueDate
            result = client.call_tool("search", {"repo": "a", "limit": 1})  #! output
            for issue in result.structured_content["result"]:
                issue["title"]
                issue.get("id")  #! integer string
            client.get_prompt("triage")  #! team
            client.read_resource("issue://7")  #! template
            client.read_resource("other://7")
            host.call_tool("tracker_close")  #! tool removed
    """
    check(tmp_path, TRACKERS, {"app.py": source})
