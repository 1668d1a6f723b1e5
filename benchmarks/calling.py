"""Client CPU per call, against one mcploom server. Each client runs in a process of its own."""

import asyncio
import itertools
import statistics
import subprocess
import sys
import time

from raw import Process, command_for


def open_client(library, target):
    """`target` is a URL, or "stdio"."""
    command, *args = command_for("mcploom", 0, 4, ())
    if library == "mcploom":
        from mcploom import Client, Stdio

        return Client(Stdio(command, args) if target == "stdio" else target)
    if library == "official":
        from mcp import Client, StdioServerParameters

        return Client(StdioServerParameters(command=command, args=args) if target == "stdio" else target)
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    return Client(StdioTransport(command, args, keep_alive=False) if target == "stdio" else target)


async def cpu_per_call(library, target, in_flight):
    numbers = itertools.count()

    async def keep_calling(end):
        while time.perf_counter() < end:
            n = next(numbers)
            assert (await client.call_tool("add", {"a": n, "b": 7})).structured_content == {"result": n + 7}

    async with open_client(library, target) as client:
        await client.list_tools()
        for seconds in (0.3, 1):
            first, cpu, end = next(numbers), time.process_time(), time.perf_counter() + seconds
            await asyncio.gather(*(keep_calling(end) for _ in range(in_flight)))
        return (time.process_time() - cpu) / (next(numbers) - first - 1) * 1e6


def measure_client(transport, in_flight, libraries):
    rounds = {each: [] for each in libraries if each != "typescript"}
    with Process("mcploom", "http") as server:
        server.connect()
        for _, library in itertools.product(range(3), rounds):
            target = server.url if transport == "http" else "stdio"
            command = [sys.executable, __file__, library, target, str(in_flight)]
            rounds[library].append(float(subprocess.check_output(command)))
    return {library: {"cpu": statistics.median(each)} for library, each in rounds.items()}


if __name__ == "__main__":
    print(asyncio.run(cpu_per_call(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
