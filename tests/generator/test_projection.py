import jsonschema
import pytest

import mcploom_protocol
from mcploom_protocol import revision
from mcploom_protocol.errors import ProjectionError
from tests.generator.properties import check_inbound, check_outbound
from tests.support.official import REVISIONS, official


@pytest.mark.parametrize("name", REVISIONS)
def test_whatever_a_revision_allows_is_read_without_loss(name):
    check_inbound(mcploom_protocol, name, official(name), rounds=25)


@pytest.mark.parametrize("name", REVISIONS)
def test_whatever_is_projected_is_valid_for_the_revision(name):
    outcomes = check_outbound(mcploom_protocol, name, official(name), rounds=25)
    assert outcomes.pop("sent") > 5 * outcomes.total()
    assert outcomes.keys().isdisjoint({"tools/list", "resources/list", "prompts/list", "initialize"})


def tool_result(name, **fields):
    return revision(name).project_result("tools/call", {"resultType": "complete", "content": []} | fields)


def test_fields_are_filled_in_or_dropped_and_unknown_ones_stay():
    assert tool_result("2025-11-25", vendor=1) == {"content": [], "vendor": 1}
    filled = revision("2026-07-28").project_result("tools/list", {"tools": [], "ttlMs": 5})
    assert filled == {"tools": [], "ttlMs": 5, "cacheScope": "private", "resultType": "complete"}
    meta = revision("2026-07-28").project_params("server/discover", {})["_meta"]
    assert meta["io.modelcontextprotocol/protocolVersion"] == "2026-07-28"


def test_free_json_is_never_touched():
    data = {"resultType": "mine", "content": [{"type": "audio"}], "icons": []}
    assert tool_result("2025-06-18", structuredContent=data)["structuredContent"] is data


def test_an_unknown_method_passes_through():
    wire = {"ttlMs": 1}
    assert revision("2026-07-28").project_params("vendor/x", wire) is wire
    assert revision("2025-06-18").project_result("vendor/x", wire) is wire
    assert revision("2026-07-28").project_result("vendor/x", wire) == wire | {"resultType": "complete"}


def test_newer_content_becomes_text_that_says_what_it_was():
    audio = {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"}
    link = {"type": "resource_link", "name": "Plan", "uri": "file:///plan"}
    first, second = tool_result("2024-11-05", content=[audio, link])["content"]
    assert "audio/wav" in first["text"] and "left out" in first["text"]
    assert second == {"type": "text", "text": "[Resource link: Plan, file:///plan]"}
    assert tool_result("2025-03-26", content=[audio])["content"] == [audio]


def test_structured_content_is_wrapped_or_becomes_text():
    assert tool_result("2026-07-28", structuredContent=[1])["structuredContent"] == [1]
    assert tool_result("2025-06-18", structuredContent=None)["structuredContent"] == {"result": None}
    assert tool_result("2025-03-26", structuredContent={"a": "é"}) == {
        "content": [{"type": "text", "text": '{"a": "é"}'}]
    }


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]], [1]),
        ({"$defs": {"N": {"type": "integer"}}, "$ref": "#/$defs/N"}, 3, "3"),
        ({"type": ["object", "null"], "required": ["a"]}, None, 1),
        ({"anyOf": [{"type": "object", "required": ["a"]}, {"type": "null"}]}, {"a": 1}, {"b": 1}),
        ({"type": "object", "properties": {"a": True, "b": False}}, {"a": 1}, {"b": 1}),
    ],
)
def test_an_output_schema_still_describes_the_wrapped_values(schema, good, bad):
    tool = {"name": "t", "inputSchema": {}, "outputSchema": schema}
    [sent] = revision("2025-06-18").project_result("tools/list", {"tools": [tool]})["tools"]
    official("2025-06-18").check("Tool", sent)
    accepts = jsonschema.Draft202012Validator(sent["outputSchema"]).is_valid
    assert accepts(tool_result("2025-06-18", structuredContent=good)["structuredContent"])
    assert not accepts(tool_result("2025-06-18", structuredContent=bad)["structuredContent"])


def form(field):
    return {"message": "?", "requestedSchema": {"type": "object", "properties": {"a": field}}}


def test_a_titled_enum_takes_the_older_form():
    titled = {"type": "string", "title": "Size", "oneOf": [{"const": "s", "title": "Small"}]}
    older = {"type": "string", "title": "Size", "enum": ["s"], "enumNames": ["Small"]}
    assert revision("2025-06-18").project_params("elicitation/create", form(titled)) == form(older)


def test_each_url_elicitation_gets_an_id_where_one_is_required():
    wire = {"mode": "url", "message": "?", "url": "https://example.com"}
    sent = [revision("2025-11-25").project_params("elicitation/create", wire) for _ in range(2)]
    assert sent[0]["elicitationId"] != sent[1]["elicitationId"]


SAMPLE = {"maxTokens": 1, "messages": []}


@pytest.mark.parametrize(
    ("method", "params", "cause"),
    [
        ("sampling/createMessage", SAMPLE | {"tools": []}, "CreateMessageRequestParams.tools"),
        ("sampling/createMessage", SAMPLE | {"messages": [{"role": "user", "content": []}]}, "no array"),
        ("elicitation/create", {"mode": "url", "message": "", "url": ""}, "ElicitRequestURLParams"),
        (
            "elicitation/create",
            form({"type": "array", "items": {"type": "string", "enum": []}}),
            "MultiSelect",
        ),
        ("tools/call", {"name": "t", "requestState": "s"}, "requestState"),
    ],
)
def test_what_cannot_be_bridged_is_an_error_that_names_it(method, params, cause):
    with pytest.raises(ProjectionError, match=f"{method} cannot be sent on revision 2025-06-18: .*{cause}"):
        revision("2025-06-18").project_params(method, params)


def test_a_request_for_input_is_not_sent_as_a_result_where_it_has_no_place():
    with pytest.raises(ProjectionError, match="input_required"):
        tool_result("2025-11-25", resultType="input_required")
    with pytest.raises(ProjectionError, match="input_required"):
        revision("2026-07-28").project_result("tools/list", {"resultType": "input_required"})
