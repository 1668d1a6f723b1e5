"""Running the command line, importing what it writes, and schemas to feed it."""

import importlib
import json
import sys
import uuid
from contextlib import chdir

from click.testing import CliRunner

from mcploom_codegen.cli import main
from tests.support import needs


def mcploom(folder, *arguments):
    with chdir(folder):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def generate(folder, *arguments):
    """Generates a package under a fresh name and imports it. Returns it with the command's result."""
    name = f"bindings_{uuid.uuid4().hex[:8]}"
    result = mcploom(folder, "generate", "--out", "out", "--package", name, *arguments)
    assert result.exit_code == 0, result.output
    sys.path.insert(0, str(folder / "out"))
    try:
        return importlib.import_module(name), result
    finally:
        sys.path.pop(0)


def part(package, name):
    return importlib.import_module(f"{package.__name__}.{name}")


def save(path, document):
    path.write_text(json.dumps(document), "utf-8")
    return path


def official_document(revision="2026-07-28"):
    return json.loads(needs.shared("spec", f"{revision}.json").read_bytes())


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def record(required, optional=None):
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def request(method, params):
    return record(
        {"jsonrpc": {"const": "2.0"}, "id": ref("RequestId"), "method": {"const": method}, "params": params}
    )


TEXT = {"type": "string"}


def next_revision():
    """The newest official schema, with a paged request, its types, and an optional field."""
    document = official_document()
    types = document["$defs"]
    types["Widget"] = record({"name": TEXT}, {"unitPrice": {"type": "number"}})
    types["Widget"]["description"] = "A thing on a shelf."
    types["ListWidgetsRequest"] = request("widgets/list", ref("PaginatedRequestParams"))
    types["ListWidgetsResult"] = record(
        {"resultType": TEXT, "widgets": {"type": "array", "items": ref("Widget")}},
        {"nextCursor": TEXT, "_meta": ref("ResultMetaObject")},
    )
    types["ClientRequest"]["anyOf"].append(ref("ListWidgetsRequest"))
    types["ServerResult"]["anyOf"].append(ref("ListWidgetsResult"))
    types["Tool"]["properties"]["costHint"] = TEXT
    return document


NOTES_EXTENSION = {
    "$defs": {
        "Note": record({"noteId": TEXT, "body": ref("ContentBlock")}),
        "ReadNoteRequest": request("notes/read", record({"noteId": TEXT})),
        "ReadNoteResult": record({"resultType": TEXT, "note": ref("Note")}),
    }
}
NOTES_OVERLAY = """
[methods]
"notes/read" = { senders = ["client"], name_param = "noteId" }

[summaries]
ReadNoteRequest = "Fetches one note."
"""
