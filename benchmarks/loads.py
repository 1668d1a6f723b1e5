"""What is asked of the servers. Each request differs from the last, and each reply is checked."""

import random
from collections.abc import Callable
from dataclasses import dataclass

from raw import NEWEST, OLDER

WORDS = ["the", "schema", "of", "a", "request", "carries", '"quoted"', "path/to/file", "and", "line\n"]


def tool_call(name, arguments, expected, progress=0):
    def check(result, notifications):
        assert result["structuredContent"] == {"result": expected}, str(result)[:300]
        assert len(notifications) == progress

    meta = {"_meta": {"progressToken": 1}} if progress else {}
    return "tools/call", {"name": name, "arguments": arguments, **meta}, check


def adding(tool):
    return lambda n: tool_call(tool, {"a": n, "b": 7}, n + 7)


def greeting(n):
    def check(result, notifications):
        assert result["contents"][0]["text"] == f"Hello, user{n}!"

    return "resources/read", {"uri": f"greeting://user{n}"}, check


def records(n):
    rows = [
        {
            "id": n + index,
            "name": f"Person {index}",
            "score": index / 8 + 0.5,
            "tags": ["new", f"group {index % 5}"],
            "address": {"street": f"{index} High Street", "city": "Leeds"},
        }
        for index in range(50)
    ]
    return tool_call("reverse", {"records": rows}, rows[::-1])


def echoing(size, extra_words=()):
    text = " ".join(random.Random(1).choices([*WORDS * 5, *extra_words], k=size // 4))[:size]
    return lambda n: tool_call("echo", {"text": f"{n} {text}"}, f"{n} {text}")


def listing(count):
    def check(result, notifications):
        assert len(result["tools"]) == count

    return lambda n: ("tools/list", {}, check)


@dataclass
class Load:
    name: str
    make: Callable
    tools: int = 4
    revision: str = NEWEST
    flags: tuple = ()
    transports: tuple = ("stdio", "http")
    connections: int = 1


LOADS = [
    Load("Small async tool", adding("add")),
    Load("Templated resource", greeting),
    Load("Small plain function", adding("add_plain")),
    Load("50 nested records", records),
    Load("1 MB of ASCII text", echoing(1_000_000)),
    Load("1 MB of mixed scripts", echoing(900_000, ["café", "日本語", "—", "🙂"])),
    Load("List of 200 tools", listing(200), tools=200),
    Load("Revision 2025-11-25", adding("add"), revision=OLDER),
    Load("5 progress reports", lambda n: tool_call("count", {"steps": 5}, 5, progress=5), flags=("stream",)),
    Load("With a JWT", adding("add"), flags=("jwt",), transports=("http",)),
    Load("50 connections", adding("add"), transports=("http",), connections=50),
]
