"""Search and model API shapes, on the tool lists of real servers."""

import json

import jsonschema
import pytest

from mcploom import Host, Server
from tests.support import needs

pytestmark = pytest.mark.anyio


def host_of(catalogues):
    servers = {name: Server(name) for name in catalogues}
    for name, tools in catalogues.items():
        for tool in tools:
            servers[name].add_tool(lambda **arguments: None, definition=tool)
    return Host(servers, approve=lambda *call: False)


@pytest.fixture
async def host():
    files = [path for path in needs.shared("catalogues").glob("*.json") if "@" not in path.name]
    async with host_of({path.stem: json.loads(path.read_bytes())["tools"] for path in files}) as host:
        yield host


async def test_a_request_in_plain_words_finds_its_tool_among_the_first_three(host):
    wanted = {
        "merge a pull request": "github_merge_pull_request",
        "what is the time in Tokyo": "time_get_current_time",
        "rename a file": "filesystem_move_file",
        "show the commit logs": "git_git_log",
        "logs of a pod": "kubernetes_pods_log",
        "forking repos": "github_fork_repository",
        "search AWS docs": "aws-documentation_search_documentation",
        "delete entities from the knowledge graph": "memory_delete_entities",
    }
    found = {query: [tool.name for tool in host.search(query, 3)] for query in wanted}
    assert {query: names for query, names in found.items() if wanted[query] not in names} == {}


async def test_a_name_finds_its_tool_first(host):
    assert len(host.tools) > 150
    assert [name for name in host.tools if host.search(name, 1)[0].name != name] == []


@pytest.mark.parametrize("query", ["", "the", '"', "zzzzqq* OR NEAR(", "\0", "\ud800"])
async def test_a_query_is_words_and_never_syntax(query):
    async with host_of({"s": [{"name": "read", "inputSchema": {"type": "object"}}]}) as host:
        assert host.search(query) == []
        assert [tool.name for tool in host.search(f"{query} reading")] == ["s_read"]


async def test_definitions_for_model_apis(host):
    anthropic, chat, responses = (
        host.anthropic_tools(),
        host.openai_tools(),
        host.openai_tools(api="responses"),
    )
    assert [tool["name"] for tool in anthropic] == list(host.tools)
    for first, second, third in zip(anthropic, chat, responses, strict=True):
        schema = first.pop("input_schema")
        jsonschema.validators.validator_for(schema).check_schema(schema)
        assert schema["type"] == "object" and schema.keys().isdisjoint({"anyOf", "oneOf", "allOf"})
        assert second == {"type": "function", "function": {**first, "parameters": schema}}
        assert third == {"type": "function", **first, "parameters": schema, "strict": False}


async def test_a_union_at_the_root_is_widened_in_a_copy():
    by_id = {"properties": {"kind": {"const": "id"}, "ids": {"type": "array"}}, "required": ["kind", "ids"]}
    by_name = {"properties": {"kind": {"const": "name"}}, "required": ["kind"]}
    schema = {"type": "object", "oneOf": [{"$ref": "#/$defs/ById"}, by_name], "$defs": {"ById": by_id}}
    async with host_of({"s": [{"name": "find", "inputSchema": schema}]}) as host:
        [tool] = host.anthropic_tools(host.search("find"))
        assert host.tools["s_find"].input_schema == schema
    assert tool["input_schema"]["required"] == ["kind"]
    assert tool["input_schema"]["properties"] == {
        "kind": {"anyOf": [{"const": "id"}, {"const": "name"}]},
        "ids": {"type": "array", "items": {}},
    }
