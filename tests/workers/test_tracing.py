"""Spans, in a process of their own, since a tracer provider cannot be taken away again."""

import json
import subprocess
import sys

import pytest

PROGRAM = """
import json, sys
import anyio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from mcploom import Client, MCPError, Server

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
server = Server("traced")

@server.tool
def sign_in(password: str) -> str:
    with trace.get_tracer("app").start_as_current_span("query"):
        return password

@server.tool
def crash(password: str) -> None:
    raise RuntimeError(password)

async def main():
    async with Client(server, revision=sys.argv[1]) as client:
        for name in ("sign_in", "crash", "missing"):
            try:
                await client.call_tool(name, {"password": "hunter2"})
            except MCPError:
                pass

anyio.run(main)
print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_spans_join_up_and_hold_no_arguments(revision):
    printed = subprocess.run(
        [sys.executable, "-c", PROGRAM, revision], capture_output=True, check=True
    ).stdout
    spans = {(each["kind"].removeprefix("SpanKind."), each["name"]): each for each in json.loads(printed)}
    client, server = spans["CLIENT", "tools/call sign_in"], spans["SERVER", "tools/call sign_in"]
    assert server["parent_id"] == client["context"]["span_id"]
    assert spans["INTERNAL", "query"]["parent_id"] == server["context"]["span_id"]
    for span in (client, server):
        assert span["attributes"].items() >= {
            ("mcp.method.name", "tools/call"),
            ("mcp.protocol.version", revision),
            ("gen_ai.tool.name", "sign_in"),
            ("gen_ai.operation.name", "execute_tool"),
            ("jsonrpc.request.id", client["attributes"]["jsonrpc.request.id"]),
        }
        assert span["status"]["status_code"] == "UNSET"
    for side in ("CLIENT", "SERVER"):
        assert spans[side, "tools/call crash"]["attributes"]["error.type"] == "tool_error"
        assert spans[side, "tools/call missing"]["attributes"]["rpc.status_code"] == "-32602"
    assert spans["CLIENT", "tools/call missing"]["status"]["status_code"] == "ERROR"
    assert spans["SERVER", "tools/call missing"]["status"]["status_code"] == "UNSET"
    assert b"hunter2" not in printed


def test_without_tracing_opentelemetry_is_not_imported():
    program = """
import sys
from mcploom import Server, SyncClient
server = Server("plain")
server.add_tool(lambda: "Done", "job")
with SyncClient(server) as client:
    print(client.call_tool("job").content[0].text, "opentelemetry" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Done False\n"
