"""Seeded fuzzing of the two framings, and of what a client makes of damaged messages. FUZZ=n runs longer."""

import json
import os
import random
import re

import anyio
import pytest

from mcploom.client import Client
from mcploom.client.transports.events import EventParser
from mcploom.errors import MCPError
from mcploom.limits import Limits
from mcploom.pipes import LineReader, Overflow
from tests.client.fakes import text, tool

ROUNDS = int(os.environ.get("FUZZ", 1))
BOM = b"\xef\xbb\xbf"
PIECES = [b"data:", b"data: ", b"data", b"event: ", b"id: ", b"retry: ", b":", b" ", b"x", b"12", b"\0", BOM]
PIECES += [b"\n", b"\n\n", b"\r", b"\r\n", b"\x0b\x0c\x1c\x85", "\u2028é".encode()]
JUNK = [None, True, 0, -1, 1.5, 10**30, "", "x", "task", "input_required", [], [None], [{}], {}, {"a": []}]


def cut(chance, data):
    marks = sorted(chance.choices(range(len(data) + 1), k=chance.randrange(12)))
    return [data[start:end] for start, end in zip([0, *marks], [*marks, len(data)], strict=True)]


def whole_stream_events(stream):
    """The HTML standard's algorithm on a whole stream, without the events that hold only blanks."""
    events, data, kind, id, last_id = [], [], b"", b"", b""
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(BOM))[:-1]:
        name, value = re.fullmatch(rb"(?s)([^:]*):? ?(.*)", line).groups()
        if not line:
            if b"".join(data).strip():
                events.append((kind or b"message", b"\n".join(data)))
            data, kind, last_id = [], b"", id
        elif name == b"data":
            data.append(value)
        elif name == b"event":
            kind = value
        elif name == b"id" and b"\0" not in value:
            id = value
    return events, last_id


def test_events_are_the_same_however_the_stream_is_cut():
    chance, found = random.Random(1), 0
    for _ in range(3000 * ROUNDS):
        stream = b"".join(chance.choices(PIECES, k=chance.randrange(60)))
        parser = EventParser(Limits())
        events = [event for chunk in cut(chance, stream) for event in parser.feed(chunk)]
        assert (events, parser.last_id) == whole_stream_events(stream), stream
        found += len(events)
    assert found > 500


@pytest.mark.anyio
async def test_lines_are_the_same_however_the_pipe_is_cut():
    async def write(fd, chunks):
        for chunk in chunks:
            os.write(fd, chunk)
            await anyio.sleep(0)
        os.close(fd)

    chance = random.Random(2)
    for _ in range(200 * ROUNDS):
        stream = b"".join(chance.choices(PIECES, k=chance.randrange(60)))
        (output, input), lines = os.pipe(), []
        reader = LineReader(output, 20)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(write, input, cut(chance, stream))
            await reader.pump(lines.append)
        lines = [None if isinstance(line, Overflow) else line for line in lines]
        os.close(output)
        expected = [None if len(line) > 20 else line for line in stream.split(b"\n")]
        assert lines == [line for line in expected if line is None or line.strip()], stream


def damaged(chance, value):
    """`value` with one part replaced by junk, or taken out."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice(JUNK)
    copy = value.copy()
    place = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if chance.random() < 0.15:
        del copy[place]
    else:
        copy[place] = damaged(chance, copy[place])
    return copy


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_damaged_messages_end_in_a_result_or_a_typed_error(fake, caplog):
    form = {"message": "m", "requestedSchema": {"type": "object", "properties": {"a": {"type": "string"}}}}
    asked = {"q": {"method": "elicitation/create", "params": form}}
    task = {"taskId": "t", "createdAt": "", "lastUpdatedAt": "", "ttlMs": 1, "pollIntervalMs": 1}
    results = {
        **{
            name: [fake.on[name]({"protocolVersion": "2025-11-25"})]
            for name in fake.on.keys() & {"initialize", "server/discover"}
        },
        "tools/list": [
            {"tools": [tool("t", outputSchema={"type": "object"})], "ttlMs": 5, "nextCursor": None}
        ],
        "tools/call": [
            text("x") | {"structuredContent": {}},
            {"resultType": "input_required", "inputRequests": asked, "requestState": "s"},
            {"resultType": "task", "status": "completed", **task},
        ],
        "tasks/get": [
            {"status": "completed", "result": text("x"), **task},
            {"status": "failed", "error": {"code": 1, "message": "m"}, **task},
            {"status": "input_required", "inputRequests": asked, **task},
        ],
    }
    meta = {"_meta": {"io.modelcontextprotocol/subscriptionId": 2}}
    asides = [
        {"method": "notifications/progress", "params": {"progressToken": 3, "progress": 1}},
        {"method": "notifications/message", "params": {"level": "info", "data": 1}},
        {"method": "notifications/cancelled", "params": {"requestId": 9}},
        {"method": "notifications/resources/updated", "params": {"uri": "a://b", **meta}},
        {"method": "notifications/subscriptions/acknowledged", "params": {"notifications": {}, **meta}},
        {"id": 99, "error": {"code": 1, "message": "m"}},
        {"id": "q", "method": "elicitation/create", "params": form},
    ]

    def handler(name):
        async def answer(_):
            aside = json.dumps(damaged(chance, {"jsonrpc": "2.0", **chance.choice(asides)})).encode()
            await fake.send_bytes(aside if chance.random() < 0.8 else aside[: chance.randrange(len(aside))])
            result = chance.choice(results[name])
            return damaged(chance, result) if chance.random() < 0.3 else result

        return answer

    chance, outcomes = random.Random(3), set()
    fake.on |= {name: handler(name) for name in results}
    for _ in range(200 * ROUNDS):
        try:
            async with (
                Client(
                    fake,
                    on_elicit=lambda _: {"action": "accept"},
                    on_log=id,
                    limits=Limits(max_input_rounds=2),
                ) as client,
                client.listen(resource_subscriptions=["a://b"]),
            ):
                assert client.server_capabilities is not None
                assert client.server_info is None or isinstance(client.server_info.name, str)
                await client.list_tools()
                outcomes.add(type(await client.call_tool("t", on_progress=id)).__name__)
        except MCPError as error:
            outcomes.add(type(error).__name__)
    assert {"CallToolResult", "InvalidResponseError"} <= outcomes
    assert "CallTimeoutError" not in outcomes
    assert "background task failed" not in caplog.text
