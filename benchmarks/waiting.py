"""What users wait for, in wall time: commands, a host's start, and the client's other interfaces."""

import asyncio
import importlib.util
import json
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from raw import HERE, NEWEST, OLDER, Process, command_for

from mcploom import Client, Host, Server, Stdio, SyncClient
from mcploom_protocol import REVISIONS

TOOLS = Path(sysconfig.get_path("scripts"))
SHARED = HERE.parents[1] / "shared"


def seconds(*commands, rounds=3):
    """Of the commands in a row, in a new folder."""
    times = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            for program, *args in commands:
                subprocess.run([TOOLS / program, *args], cwd=folder, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return f"{statistics.median(times):.2f} s"


def tenfold(path, folder):
    tools = json.loads(path.read_bytes())["tools"]
    copies = [{**tool, "name": f"{tool['name']}_{copy}"} for copy in range(10) for tool in tools]
    (folder / path.name).write_text(json.dumps({"tools": copies}))
    return folder / path.name


def commands(folder):
    yield "`--help`", seconds(["mcploom", "--help"])
    yield "`new`", seconds(["mcploom", "new", "app"])
    yield "`diff` of two revisions", seconds(["mcploom", "diff", OLDER, NEWEST])
    yield "`generate`, five revisions", seconds(["mcploom", "generate", "--out", "."])
    if not SHARED.exists():
        yield "Rows on the official schemas and GitHub's catalogue", "need ../shared"
        return
    plain = ["datamodel-codegen", "--input-file-type", "jsonschema", "--output", "out.py", "--input"]
    schemas = [SHARED / "spec" / f"{name}.json" for name in REVISIONS]
    yield "Plain `datamodel-codegen` on the same five", seconds(*([*plain, each] for each in schemas))
    pair = [SHARED / "catalogues" / name for name in ("github@6d01897c.json", "github.json")]
    for size, (old, new) in {"117": pair, "1,170": [tenfold(each, folder) for each in pair]}.items():
        yield f"`diff`, {size} tools", seconds(["mcploom", "diff", old, new])
        yield f"`client`, {size} tools", seconds(["mcploom", "client", new, "--out", "client.py"])
        yield f"`new --from`, {size} tools", seconds(["mcploom", "new", "app", "--from", new])


def microseconds(call, count=3000):
    for n in range(count // 10):
        call(n)
    start = time.perf_counter()
    for n in range(count):
        call(n)
    return f"{(time.perf_counter() - start) / count * 1e6:.0f} µs"


def interfaces(folder):
    command, *args = command_for("mcploom", 0, 4, ())
    module = folder / "typed.py"
    subprocess.run(
        [TOOLS / "mcploom", "client", "--out", module, "--", command, *args], check=True, capture_output=True
    )
    spec = importlib.util.spec_from_file_location("typed", module)
    spec.loader.exec_module(typed := sys.modules.setdefault("typed", importlib.util.module_from_spec(spec)))
    with SyncClient(Stdio(command, args)) as client:
        yield "`SyncClient` call, stdio", microseconds(lambda n: client.call_tool("add", {"a": n, "b": 1}))
        generated = next(
            each for name, each in vars(typed).items() if name.startswith("Sync") and hasattr(each, "add")
        )
        yield "The same through a generated client", microseconds(lambda n: generated(client).add(a=n, b=1))
    yield "Cache hit", asyncio.run(cache_hit())
    yield "`Host` start, 20 stdio servers", asyncio.run(host_start(command, args))
    yield "One change to 1,000 HTTP listeners", fan_out(1000)


async def cache_hit(count=20_000):
    server = Server("cached")
    server.add_resource("notes://one", "Some text", ttl=600)
    async with Client(server) as client:
        await client.read_resource("notes://one")
        start = time.perf_counter()
        for _ in range(count):
            await client.read_resource("notes://one")
        return f"{(time.perf_counter() - start) / count * 1e6:.0f} µs"


async def host_start(command, args):
    config = {"mcpServers": {f"server{n}": {"command": command, "args": args} for n in range(20)}}
    start, cpu = time.perf_counter(), time.process_time()
    async with Host.from_config(config, approve=lambda *_: True) as host:
        assert len(host.tools) == 80, host.failures
        return f"{time.perf_counter() - start:.1f} s, of which the host {time.process_time() - cpu:.2f} s"


def fan_out(count):
    with Process("mcploom", "http", flags=["changes"]) as process:
        caller, listeners = process.connect(), [process.connect() for _ in range(count)]
        for listener in listeners:
            listener.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            while not listener.events():
                listener.take()
        times = []
        for heard in range(2, 7):
            start = time.perf_counter()
            caller.call("tools/call", {"name": "change"})
            for listener in listeners:
                while len(listener.events()) < heard:
                    listener.take()
            times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1e3:.0f} ms"


def measure_waiting():
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))
        yield from interfaces(Path(folder))
