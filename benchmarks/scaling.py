"""mcploom at its usual size and at ten times that, over stdio."""

import itertools
import threading
import time

from loads import adding, echoing, tool_call
from raw import Process
from serving import drive


def per_request(make, tools=4, flags=()):
    with Process("mcploom", "stdio", tools, flags) as process:
        peers, requests = [process.connect()], map(make, itertools.count())
        drive(peers, requests, 0)
        drive(peers, requests, 0.2)
        cpu = process.cpu()
        count = len(drive(peers, requests, 1))
        return f"{(process.cpu() - cpu) / count * 1e6:,.0f} µs, {process.memory() / 2**20:.0f} MB"


def start_and_list(tools):
    start = time.perf_counter()
    with Process("mcploom", "stdio", tools) as process:
        peer, listed, page = process.connect(), 0, {}
        while not listed or "nextCursor" in page:
            page = peer.call("tools/list", {"cursor": page["nextCursor"]} if page else {})[0]
            listed += len(page["tools"])
        assert listed == tools
        return f"{(time.perf_counter() - start) * 1e3:.0f} ms, {process.memory() / 2**20:.0f} MB"


def template_read(templates):
    def make(n):
        def check(result, notifications):
            assert result["contents"][0]["text"] == f"Hello, row{n}!"

        return "resources/read", {"uri": f"db://table{n % templates}/row{n}"}, check

    return per_request(make, flags=[f"templates={templates}"])


def in_flight(count):
    """No call ends until all have begun."""
    with Process("mcploom", "stdio", flags=["gather"]) as process:
        peer = process.connect()
        peer.call(*adding("add")(1)[:2])
        method, params, check = tool_call("gather", {"count": count}, count)
        cpu = process.cpu()
        sender = threading.Thread(target=lambda: [peer.send(method, params) for _ in range(count)])
        sender.start()
        for _ in range(count):
            check(peer.read()[0]["result"], [])
        sender.join()
        return f"{(process.cpu() - cpu) / count * 1e6:.0f} µs, {process.memory() / 2**20:.0f} MB"


def memory_after(transport):
    with Process("mcploom", transport) as process:
        peer = process.connect()
        for n in range(1, 200_001):
            method, params, check = adding("add")(n)
            check(*peer.call(method, params))
            if n in (20_000, 200_000):
                yield f"{process.memory() / 2**20:.1f} MB"


def measure_scaling():
    yield "Start and list 200 or 2,000 tools", start_and_list(200), start_and_list(2000)
    yield "A call among 200 or 2,000 tools", *(per_request(adding("add"), n) for n in (200, 2000))
    yield "A read among 200 or 2,000 templates", template_read(200), template_read(2000)
    yield "1 or 10 MB in and out", per_request(echoing(10**6)), per_request(echoing(10**7))
    yield "A call among 500 or 5,000 in flight", in_flight(500), in_flight(5000)
    yield "After 20,000 or 200,000 calls", *memory_after("stdio")
    yield "The same over HTTP", *memory_after("http")
