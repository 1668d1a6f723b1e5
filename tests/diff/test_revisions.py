"""Revisions: against the official changelogs, and with changes planted in a schema."""

import json
from functools import cache
from pathlib import Path

import pytest

import mcploom_protocol
from mcploom_codegen.diff import compare, render
from mcploom_codegen.errors import InputError
from tests.diff.support import facts, save
from tests.support.needs import ROOT, shared

BOTH, CLIENTS, SERVERS = ("clients", "servers"), ("clients",), ("servers",)
META = "io.modelcontextprotocol/"
TASKS = ["tasks/get", "tasks/list", "tasks/result", "tasks/cancel", "notifications/tasks/status"]
GONE = ["initialize", "notifications/initialized", "ping", "logging/setLevel", *TASKS]
GONE += ["resources/subscribe", "resources/unsubscribe", "notifications/roots/list_changed"]
GONE += ["notifications/elicitation/complete"]
LISTS = ["tools/list", "prompts/list", "resources/list", "resources/read", "resources/templates/list"]

# Every entry of a changelog that shows in the schema.
CHANGELOGS = {
    ("2024-11-05", "2025-03-26"): {
        ("batching-added", "JSONRPCMessage", "", BOTH),
        ("field-added", "Tool", "annotations", ()),
        ("field-added", "ProgressNotificationParams", "message", ()),
        ("variant-added", "CallToolResult", "content[]", CLIENTS),
        ("capability-added", "ServerCapabilities", "completions", ()),
    },
    ("2025-03-26", "2025-06-18"): {
        ("batching-removed", "JSONRPCMessage", "", BOTH),
        ("field-added", "Tool", "outputSchema", ()),
        ("field-added", "CallToolResult", "structuredContent", ()),
        ("method-added", "elicitation/create", "", ()),
        ("variant-added", "CallToolResult", "content[]", CLIENTS),
        ("field-added", "Tool", "_meta", ()),
        ("field-added", "CompleteRequestParams", "context", ()),
        ("field-added", "BaseMetadata", "title", ()),
    },
    ("2025-06-18", "2025-11-25"): {
        ("field-added", "Icons", "icons", ()),
        ("variant-added", "PrimitiveSchemaDefinition", "", CLIENTS),
        ("type-widened", "ElicitResult", "content.*", SERVERS),
        ("variant-added", "ElicitRequestParams", "", CLIENTS),
        ("field-added", "CreateMessageRequestParams", "tools", ()),
        ("field-added", "CreateMessageRequestParams", "toolChoice", ()),
        *(("method-added", name, "", ()) for name in TASKS),
        ("field-added", "Implementation", "description", ()),
        ("field-added", "StringSchema", "default", ()),
        ("field-added", "NumberSchema", "default", ()),
        ("field-added", "ToolInputSchema", "$schema", ()),
        ("definition-added", "CallToolRequestParams", "", ()),
    },
    ("2025-11-25", "2026-07-28"): {
        *(("method-removed", name, "", BOTH) for name in GONE),
        *(("method-added", name, "", ()) for name in ("server/discover", "subscriptions/listen")),
        ("required-field-added", "RequestMetaObject", f"{META}protocolVersion", CLIENTS),
        ("required-field-added", "RequestMetaObject", f"{META}clientCapabilities", CLIENTS),
        ("field-added", "RequestMetaObject", f"{META}clientInfo", ()),
        ("field-added", "RequestMetaObject", f"{META}logLevel", ()),
        ("field-added", "ResultMetaObject", f"{META}serverInfo", ()),
        ("field-added", "NotificationMetaObject", f"{META}subscriptionId", ()),
        *(
            ("method-embedded", n, "", BOTH)
            for n in ("roots/list", "sampling/createMessage", "elicitation/create")
        ),
        ("method-input-added", "tools/call", "", CLIENTS),
        ("field-added", "InputResponseRequestParams", "inputResponses", ()),
        ("required-field-added", "Result", "resultType", SERVERS),
        ("capability-added", "ClientCapabilities", "extensions", ()),
        ("capability-removed", "ServerCapabilities", "tasks", BOTH),
        *(("method-cacheable", name, "", ()) for name in LISTS),
        ("required-field-added", "CacheableResult", "ttlMs", SERVERS),
        ("required-field-added", "CacheableResult", "cacheScope", SERVERS),
        ("error-code-changed", "ResourceNotFoundError", "", BOTH),
        ("type-widened", "CallToolResult", "structuredContent", CLIENTS),
        ("type-widened", "ToolInputSchema", "properties", CLIENTS),
        ("type-widened", "ToolOutputSchema", "type", CLIENTS),
        ("field-removed", "ElicitRequestURLParams", "elicitationId", BOTH),
        ("error-added", "HeaderMismatchError", "", ()),
        ("error-added", "MissingRequiredClientCapabilityError", "", ()),
        ("error-added", "UnsupportedProtocolVersionError", "", ()),
        *(
            ("deprecated", n, "", ())
            for n in ("roots/list", "sampling/createMessage", "notifications/message")
        ),
        ("deprecated", "CreateMessageRequestParams", "includeContext", ()),
    },
}


@pytest.mark.parametrize("pair", CHANGELOGS, ids=str)
def test_the_report_accounts_for_the_changelog(pair):
    assert CHANGELOGS[pair] - facts(compare(*pair)) == set()


def test_the_latest_summary_fits_two_screens_and_shows_an_inherited_change_once():
    report = compare("2025-11-25", "2026-07-28")
    assert len(render(report).splitlines()) <= 80
    (change,) = [change for change in report.changes if change.path == "resultType"]
    assert {"CallToolResult", "ListToolsResult"} < set(change.also)
    assert {c.subject for c in report.changes if c.rule == "method-removed"} == set(GONE)


def test_names_files_models_and_packages_agree():
    package = Path(mcploom_protocol.__path__[0])
    expected = compare("2025-11-25", "2026-07-28").changes
    for old, new in (
        (shared("spec", "2025-11-25.json"), shared("spec", "2026-07-28.json")),
        (package / "v2025_11_25", package),
        (package / "v2025_11_25" / "model.json", "2026-07-28"),
    ):
        assert compare(old, new).changes == expected


@cache
def official(revision):
    return shared("spec", f"{revision}.json").read_text("utf-8")


def respelt(node):
    if isinstance(node, list):
        return [respelt(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: respelt(value) for key, value in reversed(node.items())}
    return {key: value[::-1] if isinstance(value, list) else value for key, value in node.items()}


@pytest.mark.parametrize("revision", mcploom_protocol.REVISIONS)
def test_a_respelt_schema_under_any_file_name_breaks_nobody(revision, tmp_path):
    text = official(revision)
    for name in ("Tool", "TextContent", "ModelPreferences", "JSONValue", "LoggingLevel"):
        text = text.replace(f'"{name}":', f'"{name}2":').replace(f'/{name}"', f'/{name}2"')
    report = compare(revision, save(tmp_path / "draft.json", respelt(json.loads(text))))
    assert {change.rule for change in report.changes} == {"definition-added", "definition-removed"}


@pytest.mark.parametrize(
    ("revision", "renames"),
    [
        ("2026-07-28", {"CallToolRequest": "InvokeToolRequest", "ParseError": "BadJson"}),
        ("2026-07-28", {"CallToolResultResponse": "ToolResponse", "CreateMessageResult": "Sample"}),
        ("2026-07-28", {"InputRequiredResult": "NeedsInput", "ProgressNotification": "ProgressUpdate"}),
        ("2026-07-28", {"ListToolsRequest": "ListTools", "ListToolsResult": "ToolsPage"}),
        (
            "2025-06-18",
            {"CallToolResult": "Outcome", "ListToolsResult": "ToolsPage", "EmptyResult": "Nothing"},
        ),
    ],
)
def test_renamed_messages_and_results_break_nobody(revision, renames, tmp_path):
    text = official(revision)
    for old, new in renames.items():
        text = text.replace(f'"{old}":', f'"{new}":').replace(f'/{old}"', f'/{new}"')
    draft = save(tmp_path / "draft.json", json.loads(text))
    for sides in ((revision, draft), (draft, revision)):
        assert {change.rule for change in compare(*sides).changes} == {
            "definition-added",
            "definition-removed",
        }


def test_a_change_in_a_renamed_result_is_still_found(tmp_path):
    document = json.loads(official("2025-06-18").replace("CallToolResult", "Outcome"))
    document["definitions"]["Outcome"]["required"].append("isError")
    report = compare("2025-06-18", save(tmp_path / "draft.json", document))
    assert [(each.subject, each.path, each.breaks) for each in report.breaking] == [
        ("Outcome", "isError", SERVERS)
    ]


def test_two_versions_of_an_extension(tmp_path):
    released = shared("spec", "extensions", "tasks.json")
    assert not compare(released, ROOT / "schema/extensions/tasks.json", code=True).changes
    document = json.loads(released.read_bytes())
    params = document["$defs"]["CancelTaskRequest"]["allOf"][1]["properties"]["params"]
    params["properties"]["reason"] = {"type": "string"}
    params["required"].append("reason")
    del document["$defs"]["UpdateTaskRequest"]
    app = tmp_path / "app.py"
    app.write_text(
        "from mcploom_protocol.extensions.tasks import types\ntypes.CancelTaskRequestParams(task_id='1')\n"
    )
    report = compare(released, save(tmp_path / "next.json", document), code=True, scan=app)
    assert facts(report) == {
        ("required-field-added", "CancelTaskRequestParams", "reason", CLIENTS),
        ("method-removed", "tasks/update", "", BOTH),
        ("definition-removed", "UpdateTaskRequest", "", ()),
    }
    assert "reason: str" in next(each.new for each in report.code if each.name == "ClientStubs.cancel_task")
    assert [(use.line, use.name) for use in report.uses] == [(2, "CancelTaskRequestParams(reason)")]
    with pytest.raises(InputError, match=r"is an extension and 2026-07-28 is a protocol revision"):
        compare(released, "2026-07-28")


def fields(types, name):
    return types[name]["properties"]


def move(types, name):
    types["ClientRequest"]["anyOf"].remove({"$ref": f"#/$defs/{name}"})
    types["ServerNotification"]["anyOf"].append({"$ref": f"#/$defs/{name}"})


PLANTED = [
    (
        lambda t: t["ClientRequest"]["anyOf"].remove({"$ref": "#/$defs/GetPromptRequest"}),
        ("method-direction-changed", "prompts/get", "", BOTH),
    ),
    (lambda t: t["Tool"]["required"].append("title"), ("field-required", "Tool", "title", SERVERS)),
    (lambda t: t["Tool"]["required"].remove("name"), ("field-optional", "Tool", "name", CLIENTS)),
    (lambda t: t["Role"]["enum"].append("system"), ("value-added", "Role", "", BOTH)),
    (
        lambda t: fields(t, "CallToolRequestParams")["name"].update(maxLength=64),
        ("bound-tightened", "CallToolRequestParams", "name", CLIENTS),
    ),
    (
        lambda t: t["Implementation"]["required"].append("title"),
        ("field-required", "Implementation", "title", BOTH),
    ),
    (
        lambda t: fields(t, "ListToolsResult")["tools"].update(uniqueItems=True),
        ("uniqueness-added", "ListToolsResult", "tools", SERVERS),
    ),
    (
        lambda t: fields(t, "InputRequiredResult")["requestState"].update(type=["string", "null"]),
        ("type-widened", "InputRequiredResult", "requestState", CLIENTS),
    ),
    (
        lambda t: t["SubscriptionFilter"]["properties"].update(logs={"type": "boolean"}),
        ("field-added", "SubscriptionFilter", "logs", ()),
    ),
    (
        lambda t: fields(t, "ParseError")["code"].update(const=-1),
        ("error-code-changed", "ParseError", "", BOTH),
    ),
    (lambda t: fields(t, "Tool")["title"].update(deprecated=True), ("deprecated", "Tool", "title", ())),
    (lambda t: move(t, "CompleteRequest"), ("method-direction-changed", "completion/complete", "", CLIENTS)),
]


@pytest.mark.parametrize(("plant", "expected"), PLANTED, ids=[expected[0] for _, expected in PLANTED])
def test_a_planted_change_is_the_only_one_reported(plant, expected, tmp_path):
    document = json.loads(official("2026-07-28"))
    plant(document["$defs"])
    assert facts(compare("2026-07-28", save(tmp_path / "draft.json", document))) == {expected}


def test_code_shows_signatures_and_classes(tmp_path):
    code = {each.name: each for each in compare("2025-11-25", "2026-07-28", code=True).code}
    assert code["ClientStubs.ping"].old.startswith("async def ping(") and not code["ClientStubs.ping"].new
    assert "ttl_ms" in code["ListToolsResult"].new and "ttl_ms" not in code["ListToolsResult"].old
    assert "PromptArgument" not in code  # Only its docstring may differ.

    document = json.loads(official("2026-07-28"))
    fields(document["$defs"], "CompleteRequestParams")["limit"] = {"type": "integer"}
    code = compare("2026-07-28", save(tmp_path / "draft.json", document), code=True).code
    assert [each.name for each in code] == ["ClientStubs.complete", "CompleteRequestParams"]
    assert all("limit: int | None = None" in each.new for each in code)
