"""Handlers of the subject server that raise, return or do what they should not."""

from __future__ import annotations

import asyncio
import math
import os
import subprocess
import sys
from typing import Any

import anyio
from pydantic import BaseModel, Field

from mcploom import (
    Context,
    ProtocolError,
    ResourceNotFoundError,
    ToolError,
    types,
)

SECRET = "hunter2"


class Stock(BaseModel):
    sku: str
    quantity: int = Field(1, gt=0)


class Reading(BaseModel):
    value: float
    extra: Any = None


class Unprintable(ToolError):
    def __str__(self):
        raise ValueError(SECRET)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def circular():
    value = {}
    value["self"] = value
    return value


EXCEPTIONS = {
    "plain": lambda: ValueError(f"password={SECRET}"),
    "exit": lambda: SystemExit(SECRET),
    "interrupt": lambda: KeyboardInterrupt(SECRET),
    "stop": lambda: StopIteration(SECRET),
    "generator exit": lambda: GeneratorExit(SECRET),
    "cancelled": lambda: asyncio.CancelledError(SECRET),
    "base": lambda: BaseException(SECRET),
    "memory": lambda: MemoryError(SECRET),
    "timeout": lambda: TimeoutError(SECRET),
    "group": lambda: ExceptionGroup(SECRET, [ValueError(SECRET), KeyError(SECRET)]),
    "unprintable": Unprintable,
}
MEANT = {
    "tool": lambda: ToolError("Out of stock"),
    "grouped": lambda: ExceptionGroup(SECRET, [ToolError("Out of stock")]),
    "surrogate": lambda: ToolError("Out of stock \udc80"),
    "protocol": lambda: ProtocolError(4000, "No", {"why": "because"}),
    "odd data": lambda: ProtocolError(4000, "No", {"why": object()}),
    "not found": lambda: ResourceNotFoundError("notes://gone"),
}
UNSENDABLE = {
    "nan": lambda: {"a": [1, math.nan]},
    "infinity": lambda: math.inf,
    "nan in a model": lambda: Reading(value=math.nan),
    "nan in a model in a dict": lambda: {"last": Reading(value=1, extra=[math.nan])},
    "nan in a model's free field": lambda: Reading(value=1, extra=[math.nan]),
    "object": object,
    "surrogate": lambda: "\udc80",
    "circular": circular,
    "deep": lambda: nested(100_000),
    "raw bytes inside": lambda: {"a": b"\xff"},
}


def add_faults(server):
    async def fail(kind: str):
        raise (EXCEPTIONS | MEANT)[kind]()

    def fail_in_thread(kind: str):
        raise (EXCEPTIONS | MEANT)[kind]()

    async def fail_with_context(kind: str, ctx: Context):
        await fail(kind)

    def give(kind: str):
        return UNSENDABLE[kind]()

    for function in (fail, fail_in_thread, fail_with_context, give):
        server.add_tool(function)
        server.add_prompt(function)
        server.add_resource(f"{function.__name__.replace('_', '-')}://{{kind}}", function)
        server.method(f"test/{function.__name__}")(function)

    @server.tool
    def give_ready_made(kind: str) -> types.CallToolResult:
        return types.CallToolResult(content=[], structured_content={"a": UNSENDABLE[kind]()})

    @server.tool
    def break_schema(how: str) -> list[Stock]:
        line = Stock(sku="a")
        line.quantity = -1
        return [{"sku": "a"}, {"dict": {"sku": 5}, "instance": line, "none": None}[how]]

    @server.tool
    async def exit_in_a_task() -> None:
        async def leave():
            sys.exit(3)

        async with anyio.create_task_group() as group:
            group.start_soon(leave)

    @server.tool
    def be_noisy(tag: str) -> str:
        print(f"print {tag}")
        os.write(1, f"descriptor {tag}\n".encode())
        script = f"import sys; print('child {tag}', repr(sys.stdin.read()))"
        subprocess.run([sys.executable, "-S", "-c", script], check=True)
        return sys.stdin.read()

    @server.method("test/odd_meta")
    def odd_meta():
        return {"_meta": 3}
