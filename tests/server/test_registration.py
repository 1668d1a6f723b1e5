"""What fails when it is registered, and what type checkers see."""

import math
import subprocess
import sys
from collections.abc import Callable
from typing import Annotated

import pytest
from pydantic import (
    Field,
)

from mcploom import Ask, Context, Header, Server
from mcploom.errors import DefinitionError
from tests.support.needs import ROOT


class Holder:
    def method(self, number: int): ...


def variadic(*numbers: int): ...
def keywords(**extras: int): ...
def opaque(callback: Callable[[], None]): ...
def opaque_result() -> subprocess.Popen: ...
def unresolved(value: "Missing"): ...  # noqa: F821
def misspelt(value: "math.Pi"): ...
def raw() -> bytes: ...
def bare_context(ctx): ...
def two_contexts(one: Context, two: Context): ...
def nested_form(answer: Annotated[dict[str, list[int]], Ask("?")]): ...
def unknown_in_question(path: str, sure: Annotated[bool, Ask(lambda pth: pth)]): ...
def float_header(value: Annotated[float, Header("Value")]): ...
def bad_header(value: Annotated[str, Header("Two words")]): ...
def same_alias(a: Annotated[int, Field(alias="b")], b: int): ...
def asks(sure: Annotated[bool, Ask("Sure?")]): ...
def fine(path: str): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        (variadic, {}, r"'numbers' of variadic.*\*args"),
        (keywords, {}, "input_schema="),
        (opaque, {}, "'callback' of opaque.*no JSON form"),
        (opaque_result, {}, "return type of opaque_result.*no JSON form"),
        (unresolved, {}, "'Missing' is not defined"),
        (misspelt, {}, "misspelt cannot be resolved"),
        (raw, {}, "return an Image"),
        (bare_context, {}, "annotate it with Context"),
        (two_contexts, {}, "already is the Context"),
        (nested_form, {}, "a form cannot ask for"),
        (unknown_in_question, {}, "'pth'"),
        (float_header, {}, "string, integer or boolean"),
        (bad_header, {}, "not a header name"),
        (same_alias, {}, "also called 'b'"),
        (generator, {}, "generator"),
        (Holder, {}, "is a class"),
        (Holder.method, {}, "method of an instance"),
        (lambda: None, {}, "name="),
        (fine, {"name": "two words"}, "not a tool name"),
        (fine, {"titel": "A"}, "'title'"),
        (fine, {"title": 5}, "title"),
        (fine, {"description": "\udc80"}, "JSON"),
        (fine, {"timeout": 0}, "positive"),
        (fine, {"timeout": 1, "inline": True}, "inline=False"),
        (fine, {"annotations": {"read_only_hint": True}}, "readOnlyHint"),
        (fine, {"input_schema": {"type": "object"}}, "needs 'path'"),
        (keywords, {"input_schema": {"type": "array"}}, '"object"'),
        (keywords, {"input_schema": {"type": "object", "required": 5}}, "schema"),
        (lambda: None, {"definition": {"name": "a"}}, "inputSchema"),
    ],
)
def test_a_tool_that_cannot_be_served_fails_at_registration(function, options, reason):
    with pytest.raises(DefinitionError, match=reason):
        Server("a").add_tool(function, **options)


@pytest.mark.parametrize(
    ("register", "reason"),
    [
        (lambda server: server.add_prompt(fine), "already a prompt 'fine'"),
        (lambda server: server.add_prompt(keywords), "kwargs"),
        (lambda server: server.remove_prompt("fien"), "'fine'"),
        (lambda server: server.complete("fine", "pth"), "'path'"),
        (lambda server: server.resource(fine), "needs a URI"),
        (lambda server: server.add_resource("notes", "a"), "scheme"),
        (lambda server: server.add_resource("a://b", fine), "needs 'path'"),
        (lambda server: server.add_resource("a://{path}/{more}", fine), "{more}"),
        (lambda server: server.add_resource("a://{path", fine), "brace"),
        (lambda server: server.add_resource("a://{/path*}", fine), "gives a list"),
        (lambda server: server.add_resource("a://{path}", fine, unchecked="path"), "unchecked"),
        (lambda server: server.add_resource("a://b", "a", ttl=math.inf), "ttl"),
        (lambda server: server.method("tools/call")(fine), "ServerSkeleton"),
        (lambda server: server.method("a/b")(asks), "Ask"),
        (lambda server: Server("a", state_key="short"), "32"),
        (lambda server: Server("a", revisions=["2020-01-01"]), "2026-07-28"),
    ],
)
def test_other_definitions_that_cannot_be_served(register, reason):
    server = Server("a")
    server.add_prompt(fine)
    with pytest.raises(DefinitionError, match=reason):
        register(server)


TYPED = """
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import assert_type

from mcploom import Context, Server

@asynccontextmanager
async def lifespan(server: object) -> AsyncIterator[bytes]:
    yield b""

server = Server("a", lifespan=lifespan)
assert_type(server, Server[bytes])

@server.tool
@server.prompt(title="Add")
@server.resource("sum://{a}")
def add(a: int) -> float:
    return a

@server.tool(name="b", timeout=1)
async def ask(ctx: Context[bytes]) -> None:
    assert_type(ctx.lifespan, bytes)
    if answer := await ctx.elicit("Age?", int):
        assert_type(answer.data, int)

assert_type(add(1), float)
add("1")  # type: ignore[arg-type]
server.tool(titel="A")  # type: ignore[call-overload]
"""


def test_decorated_functions_stay_callable_and_keep_their_types(tmp_path):
    server = Server("a")
    assert server.tool(fine) is server.prompt()(fine) is server.resource("a://{path}")(fine) is fine
    (tmp_path / "typed.py").write_text(TYPED)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", tmp_path / "typed.py"]
    done = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
