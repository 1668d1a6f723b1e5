"""From a Python signature to a schema and back: what is accepted, and what is sent."""

import enum
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import jsonschema
import pytest
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    computed_field,
    field_validator,
    model_validator,
)

from mcploom import Context, Image, Server, types
from tests.server.peer import accept
from tests.server.serving import connected


class Level(enum.IntEnum):
    LOW = 1


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: str = "one"


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date


class Open(BaseModel, extra="allow"):
    page_size: int = Field(1, alias="pageSize")
    ceiling: float = math.inf


class Options(TypedDict):
    depth: int
    label: NotRequired[str]


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Box:
    width: int


class Even(BaseModel):
    number: int

    @field_validator("number")
    @classmethod
    def is_even(cls, number):
        if number % 2:
            raise ValueError("it must be even")
        return number


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]


def served(function, **options):
    server = Server("a")
    server.add_tool(function, "f", **options)
    return connected(server)


def taking(hint, received):
    def function(value):
        received.append(value)

    function.__annotations__["value"] = hint
    return served(function)


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (int | str, "3", "3"),
        (int | float, 2**70 + 1, 2**70 + 1),
        (float, 3, 3.0),
        (int | None, "null", None),
        (Level, "1", Level.LOW),
        (Literal[1, 2], "2", 2),
        (Literal["1", "2"], "2", "2"),
        (Decimal, "0.10", Decimal("0.10")),
        (datetime, "2030-01-02T03:04:05Z", datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)),
        (timedelta, "PT1M", timedelta(minutes=1)),
        (UUID, str(UUID(int=1)), UUID(int=1)),
        (Path, "a/b", Path("a/b")),
        (set[int], [1, "2"], {1, 2}),
        (tuple[int, str], '["1", "2"]', (1, "2")),
        (Point, [1, "2"], Point(1, 2)),
        (Sequence[int], [1], [1]),
        (Iterable[int], [1, "2"], [1, 2]),
        (dict[int, bool], {"1": "true"}, {1: True}),
        (dict[str, Any], {"a": None, "b": "1"}, {"a": None, "b": "1"}),
        (Options, {"depth": "1", "label": None}, {"depth": 1}),
        (Box, {"width": 2.0}, Box(2)),
        (Strict, {"day": "2030-01-02"}, Strict(day=date(2030, 1, 2))),
        (Open, {"pageSize": "2", "more": "3"}, Open(pageSize=2, more="3")),
        (RootModel[list[int]], "[1]", RootModel[list[int]]([1])),
        (
            list[Pet],
            [{"kind": "cat", "lives": "3"}, {"kind": "dog", "lives": "3"}],
            [Cat(kind="cat", lives=3), Dog(kind="dog", lives="3")],
        ),
        (Annotated[int, BeforeValidator(len)], "abc", 3),
    ],
)
def test_an_argument_arrives_as_its_type(hint, sent, expected):
    with taking(hint, received := []) as peer:
        peer.text("f", value=sent)
        jsonschema.Draft202012Validator.check_schema(peer.tools()["f"]["inputSchema"])
    assert (received, type(received[0])) == ([expected], type(expected))


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (int, "9007199254740993.0"),
        (int, "1_000"),
        (bool, 1),
        (bool, "yes"),
        (str, 3),
        (float, "NaN"),
        (float, True),
        (Literal[1], True),
        (Literal[True], 1),
        (Level, True),
        (date, 0),
        (datetime, "20300102"),
        (datetime, "2030"),
        (date, "2030-01-02T03:04:05"),
        (list[str], "abc"),
        (list[int], [1, None]),
        (Iterable[int], [1, "two"]),
        (Annotated[int, Field(le=5)], 6),
        (Annotated[str, Field(pattern="^a")], "b"),
        (Options, {"depth": 1, "lable": "x"}),
        (Box, {"width": True}),
        (Pet, {"kind": "cat", "lives": 1.5}),
        (Even, {"number": 1}),
    ],
)
def test_an_argument_that_would_change_is_refused(hint, sent):
    with taking(hint, received := []) as peer:
        assert ": value" in peer.failure("f", value=sent)
    assert received == []


def test_a_long_wrong_list_is_refused_at_its_first_fault():
    with taking(list[Box], []) as peer:
        assert peer.failure("f", value=[None] * 1000).count("value[") == 1


def test_fields_give_names_defaults_and_descriptions():
    missing = object()

    def function(
        start: Annotated[int, Field(alias="from", description="Where to begin", ge=0)],
        note: Annotated[str, "Free text"] = missing,
        tags: list[str] = Field(default_factory=list),  # noqa: B008
        size: int = Field(5, examples=[1]),
        limit: float = math.inf,
    ):
        tags.append("seen")
        return [start, note is missing, tags, size, limit == math.inf]

    with served(function) as peer:
        assert peer.tools()["f"]["inputSchema"]["properties"] == {
            "from": {"type": "integer", "minimum": 0, "description": "Where to begin"},
            "note": {"type": "string", "description": "Free text"},
            "tags": {"type": "array", "items": {"type": "string"}},
            "size": {"type": "integer", "default": 5, "examples": [1]},
            "limit": {"type": "number"},
        }
        for _ in range(2):
            assert peer.value("f", **{"from": 1}) == [1, True, ["seen"], 5, True]


@pytest.mark.parametrize(
    ("docstring", "rest"),
    [
        (
            "Args:\n    a (int): The first\n        one.\n\n    b: Two.\n\nNever on Sundays.",
            "Never on Sundays.",
        ),
        (
            "Args:\n    a: The first one.\n    b: Two.\n\nRaises:\n    OSError: If full.",
            "Raises:\n    OSError: If full.",
        ),
        (
            "Parameters\n----------\na : int\n    The first one.\n\nb\n    Two.\n\nNotes\n-----\nSlow.",
            "Notes\n-----\nSlow.",
        ),
        (
            ":param int a: The first\n    one.\n:param b: Two.\n:type b: int\n\nNever on Sundays.",
            "Never on Sundays.",
        ),
    ],
    ids=["google", "google with sections", "numpy", "sphinx"],
)
def test_a_docstring_describes_parameters_and_loses_nothing_else(docstring, rest):
    def function(a: int, b: int): ...

    function.__doc__ = f"Does it.\n\nIn detail: thus.\n\n{docstring}"
    with served(function) as peer:
        tool = peer.tools()["f"]
    assert tool["description"] == f"Does it.\n\nIn detail: thus.\n\n{rest}"
    assert [each["description"] for each in tool["inputSchema"]["properties"].values()] == [
        "The first one.",
        "Two.",
    ]


@pytest.mark.parametrize(
    "docstring", ["Args:\n    whatever you like", ":param a no colon", "Parameters\n---"]
)
def test_a_docstring_in_no_style_is_kept_whole(docstring):
    def function(a: int): ...

    function.__doc__ = f"Does it.\n\n{docstring}"
    with served(function) as peer:
        assert peer.tools()["f"]["description"] == function.__doc__


def plain_decorator(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


async def scale(factor: int, /, number: int, ctx: Context | None = None) -> int:
    """Scales."""
    assert ctx.method == "tools/call"
    return factor * number


class Doubler:
    """Scales."""

    async def __call__(self, number: int) -> int:
        return 2 * number

    @classmethod
    def double(cls, number: int) -> int:
        """Scales."""
        return 2 * number


@pytest.mark.parametrize(
    "function",
    [functools.partial(scale, 2), functools.partial(plain_decorator(scale), 2), Doubler(), Doubler.double],
)
def test_anything_callable_is_served(function):
    with served(function) as peer:
        tool = peer.tools()["f"]
        assert (tool["description"], tool["inputSchema"]["required"]) == ("Scales.", ["number"])
        assert peer.value("f", number=4) == 8


def test_postponed_annotations_may_name_local_classes():
    class Local(BaseModel):
        box: "Box"

    def function(value: "Local") -> "list[Local]":
        return [value]

    with served(function) as peer:
        assert peer.value("f", value={"box": {"width": 1}}) == [{"box": {"width": 1}}]


class Invoice(BaseModel):
    net_total: Decimal = Field(serialization_alias="netTotal")
    internal: str = Field("secret", exclude=True)

    @computed_field
    def free(self) -> bool:
        return not self.net_total


@pytest.mark.parametrize(
    ("hint", "value", "structured"),
    [
        (Invoice, Invoice(net_total="1.50"), {"netTotal": "1.50", "free": False}),
        (Box, {"width": 1}, {"width": 1}),
        (Box | None, None, {"result": None}),
        (Options, {"depth": 1}, {"depth": 1}),
        (Point, Point(1, 2), {"result": [1, 2]}),
        (list[Pet], [Dog(kind="dog")], {"result": [{"kind": "dog", "lives": "one"}]}),
        (Iterable[int], range(2), {"result": [0, 1]}),
        (dict[int, Level], {1: Level.LOW}, {"1": 1}),
        (date, date(2030, 1, 2), {"result": "2030-01-02"}),
        (str | types.CallToolResult, "a", {"result": "a"}),
    ],
)
def test_a_result_fits_its_output_schema(hint, value, structured):
    def function():
        return value

    function.__annotations__["return"] = hint
    with served(function) as peer:
        assert peer.call("f")["structuredContent"] == structured
        jsonschema.validate(structured, peer.tools()["f"]["outputSchema"])


def test_a_models_validator_does_not_change_a_result_again():
    class Priced(BaseModel):
        cents: int
        parts: list["Priced"] = []

        @model_validator(mode="after")
        def add_tax(self):
            self.cents *= 2
            return self

    def function(item: Priced) -> list[Priced]:
        return [item]

    with served(function) as peer:
        assert peer.value("f", item={"cents": "1"}) == [{"cents": 2, "parts": []}]


def test_a_block_that_was_spoilt_after_it_was_made_is_not_sent():
    block = types.TextContent(text="a")
    block.text = 5
    with served(lambda: block) as peer:
        assert "text: " in peer.failure("f")


def test_a_result_may_be_text_alone():
    def function() -> Box:
        return Box(1)

    with served(function, structured_output=False) as peer:
        assert "outputSchema" not in peer.tools()["f"]
        assert (peer.value("f"), "structuredContent" in peer.call("f")) == ({"width": 1}, False)


def test_files_are_text_or_bytes_by_what_they_hold(tmp_path):
    files = {"a.ts": b"let a\r\n", "b.txt": b"caf\xe9", "c": b"\0", "d.png": b"\x89PNG"}
    server = Server("a")
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
        server.add_resource(f"files:///{name}", tmp_path / name)
    server.add_tool(lambda: Image(tmp_path / "d.png"), "picture")
    with connected(server) as peer:
        assert [peer.read(f"files:///{name}").get("text") for name in files] == [
            "let a\r\n",
            None,
            None,
            None,
        ]
        assert peer.call("picture")["content"] == [
            {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}
        ]


def test_the_most_specific_template_serves():
    server = Server("a")
    server.add_resource("a://{+rest}", lambda rest: "any")
    server.add_resource("a://users/{id}", lambda id: "user")
    server.add_resource("a://users/me", "me")

    @server.resource("a://search{/path*}{?page,filters*}")
    def search(path: list[int], filters: dict[str, str], page: int = 1):
        return f"{path} {filters} {page}"

    with connected(server) as peer:
        assert [peer.read(f"a://{path}")["text"] for path in ("b/c", "users/7", "users/me")] == [
            "any",
            "user",
            "me",
        ]
        assert peer.read("a://search/1/2?color=red&page=2")["text"] == "[1, 2] {'color': 'red'} 2"
        assert "unchecked" in peer.refusal("resources/read", {"uri": "a://search/1?file=../a"}).message


def test_a_cursor_survives_changes_to_the_list():
    server = Server("a", page_size=2)
    for name in "abcd":
        server.add_tool(lambda: None, name)
    with connected(server) as peer:
        cursor = peer.request("tools/list")["nextCursor"]
        server.remove_tool("a")
        server.remove_tool("b")
        server.add_tool(lambda: None, "c", replace=True)
        assert [each["name"] for each in peer.request("tools/list", {"cursor": cursor})["tools"]] == [
            "c",
            "d",
        ]


def test_a_list_may_hold_content_or_none():
    def pictures() -> list[Image]:
        return []

    def mixed() -> list:
        return ["a", Image(b"", "image/png")]

    for function, kinds in ((pictures, []), (mixed, ["text", "image"])):
        with served(function) as peer:
            assert [block["type"] for block in peer.call("f")["content"]] == kinds


def test_a_great_many_faults_are_counted_and_not_listed():
    with taking(Box, []) as peer:
        assert "value: 20001 members" in peer.failure("f", value=dict.fromkeys(map(str, range(20_000))))


def test_a_completer_may_give_any_values_and_never_end():
    server = Server("a")
    server.add_prompt(lambda a, b: "", "p")
    server.complete("p", "a")(lambda typed: [Level.LOW, date(2030, 1, 2), True])
    server.complete("p", "b")(lambda typed: itertools.count())
    with connected(server) as peer:
        asked = [
            {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": n, "value": ""}} for n in "ab"
        ]
        typed, endless = (peer.request("completion/complete", each)["completion"] for each in asked)
    assert typed["values"] == ["1", "2030-01-02", "true"]
    assert endless == {"values": list(map(str, range(100))), "hasMore": True}


def test_a_defined_template_is_one_although_it_has_no_variable():
    server, definition = Server("a"), {"uriTemplate": "a://plain", "name": "plain"}
    server.add_resource("a://plain", lambda: "text", definition=definition)
    with connected(server) as peer:
        assert peer.request("resources/templates/list")["resourceTemplates"] == [definition]
        assert (peer.request("resources/list")["resources"], peer.read("a://plain")["text"]) == ([], "text")
        server.remove_resource("a://plain")


def test_a_prompt_that_returns_nothing_is_an_error():
    server = Server("a")
    server.add_prompt(lambda: None, "forgot")
    with connected(server) as peer:
        assert "None" in peer.refusal("prompts/get", {"name": "forgot"}).message


def test_an_answer_of_no_is_false():
    async def function(ctx: Context) -> list[bool]:
        return [bool(await ctx.elicit("Sure?", kind)) for kind in (bool, bool, int, None)]

    with served(function) as peer:
        answers = [accept(value=False), accept(value=True), accept(value=0), accept()]
        assert peer.value("f", answers=answers) == [False, True, True, True]
