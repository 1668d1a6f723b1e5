"""Small copies of the kinds of change that the official draft schema has been through."""

import json

import pytest

from mcploom import Client, Server
from tests.generator.properties import check_inbound, check_outbound
from tests.generator.support import TEXT, generate, official_document, part, record, ref, save
from tests.support.official import REVISIONS, OfficialSchema, official


def draft():
    document = official_document()
    types = document["$defs"]
    # A field is renamed, and another becomes required.
    types["Icon"] = record({"uri": TEXT, "mimeType": TEXT})
    # A union gains a member, and an enum gains a value and loses one.
    types["VideoContent"] = record({"type": {"const": "video"}, "data": TEXT})
    types["ContentBlock"]["anyOf"].append(ref("VideoContent"))
    types["ElicitResult"]["properties"]["action"]["enum"] = ["accept", "reject", "cancel"]
    # A type contains itself.
    types["Tool"]["properties"]["variants"] = {"type": "array", "items": ref("Tool")}
    # A request is in no union, and another has a name that its result does not share.
    types["ClientRequest"]["anyOf"].remove(ref("ListResourceTemplatesRequest"))
    types["RootsRequest"] = types.pop("ListRootsRequest")
    types["InputRequest"]["anyOf"].remove(ref("ListRootsRequest"))
    types["InputRequest"]["anyOf"].append(ref("RootsRequest"))
    # A request has no result type at all.
    del types["CompleteResultResponse"], types["CompleteResult"]
    types["ServerResult"]["anyOf"].remove(ref("CompleteResult"))
    return document


@pytest.fixture(scope="module", params=["2025-08-01", "2027-03-01"], ids=["between releases", "newest"])
def generated(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    package, result = generate(
        folder, "--schema", save(folder / "draft.json", draft()), "--revision", request.param
    )
    return package, request.param, result.stderr


def test_every_revision_is_still_read_and_written_validly(generated):
    package, name, _ = generated
    schemas = {name: OfficialSchema(draft())} | {each: official(each) for each in REVISIONS}
    schemas[name].definitions["RootsResult"] = ref("ListRootsResult")
    for each, schema in schemas.items():
        check_inbound(package, each, schema, rounds=3)
        assert check_outbound(package, each, schema, rounds=3)["sent"] > 50


def test_what_cannot_be_bridged_is_a_warning_and_then_an_error(generated):
    package, name, warnings = generated
    error = part(package, "errors").ProjectionError
    assert f"warning: Icon.uri is required in {name}" in warnings
    assert "takes no VideoContent in 2024-11-05" in warnings
    assert "ElicitResult.action takes fewer values" in warnings
    assert warnings.count("assuming") == warnings.count("assuming of completion/complete") == 1
    with pytest.raises(error, match="VideoContent"):
        package.revision("2026-07-28").project_result(
            "tools/call", {"content": [{"type": "video", "data": ""}]}
        )
    with pytest.raises(error, match=r"no 'decline' for ElicitResult\.action"):
        package.revision(name).project_result("elicitation/create", {"action": "decline"})


def test_a_result_under_another_name_or_none_is_not_emptied(generated):
    package, name, _ = generated
    roots = {"roots": [{"uri": "file:///a"}]}
    assert package.revision(name).project_result("roots/list", roots) == roots
    values = {"completion": {"values": ["a"]}, "resultType": "complete"}
    assert package.revision(name).project_result("completion/complete", values) == values


@pytest.mark.anyio
async def test_a_program_outlives_the_renaming_of_its_types(tmp_path):
    text = json.dumps(official_document())
    renames = {"ListToolsRequest": "EnumerateTools", "CallToolResult": "Outcome", "TextContent": "TextBlock"}
    for old, new in (renames | {"InputRequiredResult": "NeedsInput", "EmptyResult": "Nothing"}).items():
        text = text.replace(f'"{old}":', f'"{new}":').replace(f'/{old}"', f'/{new}"')
    (tmp_path / "next.json").write_text(text)
    package, result = generate(tmp_path, "--schema", "next.json", "--revision", "2027-03-01")
    assert "2027-03-01 renames TextContent to TextBlock" in result.stderr
    assert all("renames" in line for line in result.stderr.splitlines())
    types = part(package, "types")
    assert types.TextBlock is types.TextContent
    server = Server("shop", protocol=package)

    @server.tool
    def sizes() -> list[int]:
        return [1]

    for revision in package.REVISIONS:
        async with Client(server, protocol=package, revision=revision) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["sizes"]
            assert type(await client.call_tool("sizes")) is types.CallToolResult


def test_a_type_that_contains_itself_is_projected_at_every_depth(generated):
    package, name, _ = generated
    tool = {"name": "t", "inputSchema": {"type": "object"}}
    nested = {"tools": [tool | {"variants": [tool | {"inputSchema": {}}]}]}
    assert package.revision(name).project_result("tools/list", nested)["tools"] == [
        tool | {"variants": [tool]}
    ]
