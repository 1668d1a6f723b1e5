import copy
import json
import pickle
import re
import subprocess
import sys
from importlib import import_module

import pytest
from pydantic import TypeAdapter, ValidationError

import mcploom_protocol
from mcploom_protocol import METHODS, errors, revision, types
from mcploom_protocol.extensions import tasks
from tests.support import needs

GENERATED = needs.ROOT / "generated"


@pytest.mark.parametrize("module", ["types", "v2026_07_28.types"])
def test_every_official_example_round_trips(module):
    module = import_module(f"mcploom_protocol.{module}")
    paths = sorted(needs.shared("spec", "examples-2026-07-28").glob("*/*.json"))
    assert len(paths) == 129
    for path in paths:
        wire = json.loads(path.read_bytes())
        adapter = TypeAdapter(getattr(module, path.parent.name))
        value = adapter.validate_python(wire, strict=True, by_name=False)
        back = (
            {key: each.to_wire() for key, each in value.items()} if type(value) is dict else value.to_wire()
        )
        if path.name == "read-resource-result-response.json":  # It lacks two required fields.
            wire["result"] |= {"ttlMs": 0, "cacheScope": "private"}
        assert json.dumps(back, sort_keys=True) == json.dumps(wire, sort_keys=True), path


def test_absent_fields_stay_absent_and_a_legal_null_stays_null():
    absent = types.CallToolResult(content=[], is_error=None)
    assert absent.to_wire() == {"resultType": "complete", "content": []}
    null = types.CallToolResult.from_wire({"content": [], "structuredContent": None})
    assert null.to_wire()["structuredContent"] is None
    assert types.LoggingMessageNotificationParams(level="info", data=None).to_wire()["data"] is None


def test_unknown_fields_survive_and_are_not_taken_for_known_ones():
    wire = {"resultType": "complete", "content": [], "structured_content": 1, "is_error": True, "x": None}
    result = types.CallToolResult.from_wire(wire)
    assert (result.is_error, result.structured_content) == (None, None)
    assert result.to_wire() == wire


def test_numbers_keep_their_kind_and_size():
    wire = {"progressToken": 2**70, "progress": 2**70 + 1, "total": 1.0}
    assert repr(types.ProgressNotificationParams.from_wire(wire).to_wire()["total"]) == "1.0"
    assert types.ProgressNotificationParams.from_wire(wire).to_wire() == wire


def test_an_empty_capability_is_true():
    server = types.ServerCapabilities.from_wire({"logging": {}, "tools": {}, "extensions": {"a.b/c": {}}})
    assert server.logging and server.tools and server.extensions["a.b/c"]
    assert not server.prompts
    assert type(server.to_wire()["logging"]) is dict


@pytest.mark.parametrize(
    "wire",
    [
        {"content": [], "isError": "yes"},
        {"content": [{"type": "text"}]},
        {"content": [{"text": "no tag"}]},
        {"content": "text", "resultType": "complete"},
        {"content": [], "resultType": "unheard of"},
        {"content": [], "resultType": ["complete"]},
        {"requestState": "without its resultType"},
    ],
)
def test_a_malformed_result_is_refused(wire):
    with pytest.raises(ValidationError):
        METHODS["tools/call"].parse_result(wire)


def test_a_result_is_read_by_its_result_type():
    parse = revision("2026-07-28").methods["tools/call"].parse_result
    assert type(parse({"resultType": "input_required", "requestState": "s"})) is types.InputRequiredResult
    task = {"taskId": "t", "status": "working", "createdAt": "", "lastUpdatedAt": "", "ttlMs": None}
    handle = parse({"resultType": "task", **task})
    assert handle.to_wire() == {"resultType": "task", **task}
    assert type(handle).__module__ == f"{tasks.__name__}.types"
    with pytest.raises(ValidationError):
        revision("2025-11-25").methods["tools/call"].parse_result({"resultType": "input_required"})


def test_the_merged_types_keep_what_older_peers_need():
    assert types.ClientCapabilities.from_wire({"roots": {"listChanged": True}}).roots.list_changed
    assert (
        types.ElicitRequestURLParams(message="", url="", elicitation_id="e").to_wire()["elicitationId"] == "e"
    )
    assert METHODS["ping"].parse_params({}).meta is None
    assert types.ElicitResult.from_wire({"action": "accept", "content": {"a": 0.5}}).content == {"a": 0.5}
    assert types.LoggingLevel.__args__[:2] == ("debug", "info")


def test_exact_types_have_only_what_their_revision_has():
    old = import_module("mcploom_protocol.v2024_11_05.types")
    assert not hasattr(old, "AudioContent")
    assert set(old.Tool.model_fields) == {"name", "description", "input_schema"}


def test_the_table_of_each_revision():
    revisions = list(map(revision, mcploom_protocol.REVISIONS))
    assert [len(each.methods) for each in revisions] == [24, 24, 25, 31, 21]
    assert [each.handshake for each in revisions] == [True, True, True, True, False]
    assert [each.name for each in revisions if each.batching] == ["2025-03-26"]
    assert [each.resource_not_found for each in revisions] == [-32002] * 4 + [-32602]
    listing, elicit = METHODS["resources/templates/list"], "elicitation/create"
    assert (listing.python_name, listing.items) == ("list_resource_templates", "resourceTemplates")
    assert [each.methods[elicit].embedded for each in revisions[2:]] == [False, False, True]
    assert {name for name, method in METHODS.items() if method.needs_input} == {
        "tools/call",
        "prompts/get",
        "resources/read",
    }
    with pytest.raises(LookupError, match="2024-11-05"):
        revision("1999-01-01")


def test_errors_are_typed_by_code_and_can_be_copied():
    wire = {"code": -32022, "message": "No", "data": {"requested": "a", "supported": ["b"]}}
    error = errors.ProtocolError.from_wire(wire)
    assert type(error) is errors.UnsupportedProtocolVersionError
    assert error.details.supported == ["b"]
    for twin in (copy.copy(error), pickle.loads(pickle.dumps(error))):
        assert (type(twin), str(twin), twin.to_wire()) == (type(error), "No", wire)
    assert type(errors.ProtocolError.from_wire({"code": 7, "message": ""})) is errors.ProtocolError


def test_serving_tools_loads_few_types():
    program = """
import sys, mcploom_protocol, mcploom_protocol.server, mcploom_protocol.client, mcploom_protocol.types
revision = mcploom_protocol.revision(mcploom_protocol.LATEST)
assert "pydantic" not in sys.modules
revision.methods["tools/call"].parse_params({"name": "add"})
print(*sorted(name for name in sys.modules if ".types" in name and name.startswith("mcploom")))
"""
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert output.stdout.split() == ["mcploom_protocol.types", "mcploom_protocol.types._core"], output.stderr


def test_no_name_is_numbered_and_no_type_is_wrapped():
    for path in GENERATED.rglob("*.py"):
        source = path.read_text("utf-8")
        assert "RootModel" not in source
        assert not re.findall(r"^(?:class )?(\w+\d)[(:]", source, re.MULTILINE), path


USER_CODE = """
from typing import Any, assert_type

from mcploom_protocol import types
from mcploom_protocol.client import ClientStubs
from mcploom_protocol.server import ServerSkeleton


class Handlers(ServerSkeleton):
    async def call_tool(self, params: types.CallToolRequestParams, ctx: Any) -> types.CallToolResult:
        image = types.ImageContent(data="", mime_type="image/png", meta={"a": 1})
        return types.CallToolResult(content=[types.TextContent(text=params.name), image], is_error=False)


async def use(client: ClientStubs) -> None:
    result = await client.call_tool("add", {"a": 1}, timeout=2)
    assert_type(result.is_error, bool | None)
    assert isinstance(result.content[0], types.ContentBlock)
    types.Tool(name="a", input_schema={"type": "object"})
    types.Tool(name="a", input_schema=3)  # wrong
    await client.read_resource(url="a")  # wrong
"""


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_type_checkers_accept_the_bindings_and_catch_mistakes(checker, tmp_path):
    (tmp_path / "use.py").write_text(USER_CODE)
    (tmp_path / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(GENERATED)]}))
    options = {"mypy": ["--strict"], "pyright": ["--pythonpath", sys.executable]}[checker]
    command = [sys.executable, "-m", checker, *options, "use.py", str(GENERATED / "mcploom_protocol")]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = set(re.findall(r"(\w+\.py):(\d+)[:\d]*(?: -)? error", output))
    lines = enumerate(USER_CODE.split("\n"), 1)
    assert found == {("use.py", str(number)) for number, line in lines if line.endswith("# wrong")}, output
