"""Two versions of a server: its entries, their wording, and the real catalogues."""

import copy
import json

import pytest

from mcploom_codegen.contracts import Contract
from mcploom_codegen.diff import assert_compatible, compare
from mcploom_codegen.errors import InputError
from tests.diff.support import contract, facts, record, save
from tests.support.needs import shared

BREAKS, SAFE = ("clients",), ()
STRING = {"type": "string"}


def hints(**annotations):
    return contract(annotations=annotations)


def prompt(**required):
    arguments = [{"name": name, "required": value} for name, value in required.items()]
    return {"prompts": [{"name": "p", "arguments": arguments}]}


def resource(**more):
    return {"resources": [{"name": "r", "uri": "file:///a", **more}]}


def template(text):
    return {"resourceTemplates": [{"name": "r", "uriTemplate": text}]}


NOTHING = {"tools": []}
CASES = [
    (contract(), NOTHING, ("tool-removed", "t", "", BREAKS)),
    (NOTHING, contract(), ("tool-added", "t", "", SAFE)),
    (contract(output=record()), contract(), ("output-removed", "t", "output", BREAKS)),
    (contract(), contract(output=record()), ("output-added", "t", "output", SAFE)),
    (contract(description="Reads"), contract(description="Deletes"), ("description-changed", "t", "", SAFE)),
    (
        contract(record(a={**STRING, "description": "A path"})),
        contract(record(a={**STRING, "description": "Your password"})),
        ("description-changed", "t", "input.a", SAFE),
    ),
    (
        contract(record(a=STRING)),
        contract(record(a={**STRING, "x-mcp-header": "Region"})),
        ("header-changed", "t", "input.a", BREAKS),
    ),
    (hints(readOnlyHint=True), hints(), ("annotation-changed", "t", "annotations.readOnlyHint", BREAKS)),
    (hints(), hints(readOnlyHint=True), ("annotation-changed", "t", "annotations.readOnlyHint", SAFE)),
    (
        hints(destructiveHint=False),
        hints(),
        ("annotation-changed", "t", "annotations.destructiveHint", BREAKS),
    ),
    (
        contract(),
        contract(execution={"taskSupport": "required"}),
        ("execution-changed", "t", "execution.taskSupport", BREAKS),
    ),
    (prompt(), NOTHING, ("prompt-removed", "p", "", BREAKS)),
    (prompt(), prompt(a=False), ("field-added", "p", "arguments.a", SAFE)),
    (prompt(), prompt(a=True), ("required-field-added", "p", "arguments.a", BREAKS)),
    (prompt(a=False), prompt(a=True), ("field-required", "p", "arguments.a", BREAKS)),
    (prompt(a=True), prompt(a=False), ("field-optional", "p", "arguments.a", SAFE)),
    (prompt(a=False), prompt(), ("field-removed", "p", "arguments.a", BREAKS)),
    (resource(), NOTHING, ("resource-removed", "file:///a", "", BREAKS)),
    (
        resource() | template("file:///{name}"),
        template("file:///{name}"),
        ("resource-unlisted", "file:///a", "", SAFE),
    ),
    (
        resource(mimeType="text/csv"),
        resource(mimeType="application/json"),
        ("mime-type-changed", "file:///a", "mimeType", BREAKS),
    ),
    (template("a://{x}"), NOTHING, ("template-removed", "a://{x}", "", BREAKS)),
    (template("a://{x}"), template("a://{x}/{y}"), ("template-changed", "a://{x}", "uriTemplate", BREAKS)),
    (template("a://{x}"), template("a://{x}{?y}"), ("template-changed", "a://{x}", "uriTemplate", SAFE)),
    (
        template("a://{x}{?y}"),
        template("a://{x}"),
        ("template-changed", "a://{x}{?y}", "uriTemplate", BREAKS),
    ),
    (template("a://{+x}"), template("a://{x}"), ("template-changed", "a://{+x}", "uriTemplate", BREAKS)),
    (template("a://{x}"), template("a://{y}"), ("template-changed", "a://{x}", "uriTemplate", SAFE)),
    (
        template("a://{x}/{y}"),
        template("a://{y}/{x}"),
        ("template-changed", "a://{x}/{y}", "uriTemplate", BREAKS),
    ),
]


@pytest.mark.parametrize(("old", "new", "expected"), CASES, ids=[case[2][0] for case in CASES])
def test_one_change_gives_one_verdict(old, new, expected):
    assert facts(compare(old, new)) == {expected}


def test_a_new_field_in_a_closed_output_says_why_it_breaks():
    old, new = ({**each, "additionalProperties": False} for each in (record(), record(a=STRING)))
    messages = {
        change.path: change.message for change in compare(contract(old, old), contract(new, new)).changes
    }
    assert messages == {
        "input.a": "new optional field (string)",
        "output.a": "new optional field (string), which the old schema forbids",
    }


def test_a_stated_default_or_a_moved_title_is_no_change():
    assert compare(hints(title="T"), contract(title="T", annotations={"readOnlyHint": False})).changes == []


def test_assert_compatible_names_only_what_breaks():
    assert_compatible(NOTHING, contract())
    with pytest.raises(AssertionError, match="t: tool removed") as failure:
        assert_compatible(contract(), prompt())
    assert "prompt added" not in str(failure.value)


def test_code_shows_the_typed_clients_signature():
    (change,) = compare(contract(record(a=STRING)), contract(record(["a"], a=STRING)), code=True).code
    assert change.name.endswith("Client.t")
    assert "a: str | None = None" in change.old and "a: str," in change.new


def breaking(old, new):
    report = compare(shared("catalogues", f"{old}.json"), shared("catalogues", f"{new}.json"))
    return {(change.rule, change.subject, change.path) for change in report.breaking}


def test_filesystem_catalogue():
    expected = {("bound-tightened", "read_multiple_files", "input.paths")}
    assert breaking("filesystem@2025.8.21", "filesystem") == expected


def test_notion_catalogue():
    gone = ("API-create-a-database", "API-post-database-query", "API-update-a-database")
    narrowed = ("type-narrowed", "API-post-search", "input.filter.value")
    assert breaking("notion@1.9.0", "notion") == {narrowed, *(("tool-removed", name, "") for name in gone)}


def test_github_catalogue():
    found = breaking("github@6d01897c", "github")
    assert sum(rule == "tool-removed" for rule, _, _ in found) == 21
    assert len(found) == 35
    assert found > {
        ("field-removed", "create_issue", "input.labels"),
        ("field-required", "dismiss_notification", "input.state"),
        ("required-field-added", "assign_copilot_to_issue", "input.issue_number"),
    }


def test_no_catalogue_breaks_when_its_arguments_are_lifted_into_definitions():
    for path in shared("catalogues").glob("*.json"):
        old = json.loads(path.read_bytes())
        new = copy.deepcopy(old)
        for schema in (tool["inputSchema"] for tool in new["tools"]):
            for index, (name, value) in enumerate(schema.get("properties", {}).items()):
                schema.setdefault("$defs", {})[f"Lifted{index}"] = value
                schema["properties"][name] = {"allOf": [{"$ref": f"#/$defs/Lifted{index}"}]}
        assert compare(old, new).changes == [], path.name


SAVED = """{
  "mcploomContract": 1,
  "prompts": [],
  "resourceTemplates": [],
  "resources": [],
  "tools": [
    {
      "description": "Café",
      "name": "a"
    },
    {
      "name": "b"
    }
  ]
}
"""


def test_the_saved_form_is_sorted_and_reads_back(tmp_path):
    response = {
        "jsonrpc": "2.0",
        "id": 1,
        "result": {"tools": [{"name": "b"}, {"name": "a", "description": "Café"}]},
    }
    Contract.read(save(tmp_path / "in.json", response)).save(tmp_path / "out.json")
    assert (tmp_path / "out.json").read_bytes() == SAVED.encode()
    assert Contract.from_wire(json.loads(SAVED)).to_text() == SAVED


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"mcploomContract": 2}, "upgrade mcploom"),
        ({"tools": {}}, "tools must be a list"),
        ({"tools": [{"title": "a"}]}, r"tools\[0\] must be an object with a name"),
        ({"tools": [{"name": "a"}, {"name": "a", "title": "A"}]}, "two different entries"),
        ({"tools": [{"name": "a", "inputSchema": "{}"}]}, "is not a JSON Schema"),
        ({"jsonrpc": "2.0", "id": 1, "error": {}}, "is not a contract"),
    ],
)
def test_a_bad_contract_names_its_fault(data, cause):
    with pytest.raises(InputError, match=cause):
        Contract.from_wire(data)
