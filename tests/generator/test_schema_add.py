import json
import random
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcploom_codegen.models import load_model
from tests.generator.support import TEXT, mcploom, next_revision, official_document, record, ref, save
from tests.support import needs
from tests.support.official import REVISIONS

SCHEMA = needs.ROOT / "schema"


@pytest.mark.parametrize(
    ("stem", "options"),
    [
        *((name, []) for name in REVISIONS),
        ("extensions/tasks", ["--extension=io.modelcontextprotocol/tasks"]),
    ],
)
def test_an_official_file_gives_the_committed_model(stem, options, tmp_path):
    source = needs.shared("spec", f"{stem}.json")
    assert mcploom(tmp_path, "schema", "add", source, *options).exit_code == 0
    model = (tmp_path / "schema" / f"{stem}.json").read_text()
    assert model == (SCHEMA / f"{stem}.json").read_text()


def test_no_official_prose_is_committed():
    files = [*SCHEMA.rglob("*.*"), *(needs.ROOT / "generated").rglob("*.py")]
    committed = " ".join(" ".join(path.read_text("utf-8").split()) for path in files)
    for name, definition in official_document()["$defs"].items():
        prose = " ".join(definition.get("description", "").split())
        assert len(prose) < 30 or prose[:50] not in committed, name


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "site" / "schema" / "2027-03-01"
    folder.mkdir(parents=True)
    save(folder / "schema.json", next_revision())
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_revision_is_downloaded_by_its_name(repository, tmp_path):
    result = mcploom(tmp_path, "schema", "add", "2027-03-01", "--repository", f"http://{repository}")
    assert result.exit_code == 0, result.output
    assert load_model(tmp_path / "schema" / "2027-03-01.json").methods["widgets/list"].items == "widgets"
    missing = mcploom(tmp_path, "schema", "add", "2028-01-01", "--repository", f"http://{repository}")
    assert (missing.exit_code, "HTTP 404" in missing.stderr) == (2, True)


def test_a_url_is_recorded_without_its_secrets(repository, tmp_path):
    place = f"{repository}/schema/2027-03-01/schema.json"
    assert mcploom(tmp_path, "schema", "add", f"http://me:secret@{place}?token=secret").exit_code == 0
    assert load_model(tmp_path / "schema" / "2027-03-01.json").source.url == f"http://{place}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_schema_may_be_saved_as_windows_does(encoding, tmp_path):
    text = json.dumps(official_document(), indent=2, ensure_ascii=False)
    (tmp_path / "next.json").write_text(text, encoding, newline="\r\n")
    assert mcploom(tmp_path, "schema", "add", "next.json", "--revision", "2027-03-01").exit_code == 0
    assert load_model(tmp_path / "schema" / "2027-03-01.json").types == load_model("2026-07-28").types


def with_tool_field(field):
    document = official_document()
    document["$defs"]["Tool"]["properties"]["extra"] = field
    return json.dumps(document)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "", "is not JSON"),
        (lambda: "export interface Tool {}", "is not JSON"),
        (lambda: "[" * 100_000, "nested too deeply"),
        (lambda: " " * 9 * 2**20, "larger than 8 MiB"),
        (lambda: "[]", "not an MCP schema"),
        (lambda: json.dumps({"$defs": {"Pet": TEXT}}), "not an MCP schema"),
        (lambda: (SCHEMA / "2026-07-28.json").read_text(), "a model already"),
        (lambda: with_tool_field(ref("Missing")), "Tool.extra: the $ref '#/$defs/Missing' is dangling"),
        (lambda: with_tool_field({"$ref": "other.json#/$defs/A"}), "the remote $ref 'other.json#/$defs/A'"),
        (lambda: with_tool_field({"type": "string", "minLength": 1.5}), "minLength cannot be 1.5"),
        (lambda: with_tool_field({"const": "\ud800"}), "surrogates"),
        (lambda: with_tool_field({"anyOf": [record({f"k{n}": TEXT}) for n in range(300)]}), "more than 256"),
        (lambda: with_tool_field({"type": "text"}), "'text' is not a JSON type"),
    ],
)
@pytest.mark.parametrize("command", [["schema", "add"], ["generate", "--out", "out", "--schema"]])
def test_a_bad_schema_gets_one_line_and_nothing_is_written(command, content, cause, tmp_path):
    (tmp_path / "bad.json").write_text(content())
    result = mcploom(tmp_path, *command, "bad.json", "--revision", "2027-03-01")
    [line] = result.stderr.splitlines()
    assert (result.exit_code, "bad.json" in line, cause in line) == (2, True, True), line
    assert [path.name for path in tmp_path.iterdir()] == ["bad.json"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.json"], "cannot read absent.json"),
        (["next.json"], "--revision YYYY-MM-DD"),
        (["next.json", "--revision", "../../x"], "takes a date"),
        (["next.json", "--extension", "notes"], "com.example/notes"),
        (["next.json", "--extension", "com.example/tasks"], "both be generated as tasks"),
    ],
)
def test_bad_usage_names_the_cause(arguments, cause, tmp_path):
    save(tmp_path / "next.json", next_revision())
    result = mcploom(tmp_path, "schema", "add", *arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


def test_a_file_of_the_users_is_not_overwritten_by_its_model(tmp_path):
    (tmp_path / "schema").mkdir()
    path = save(tmp_path / "schema" / "2027-03-01.json", next_revision())
    assert "would be overwritten" in mcploom(tmp_path, "schema", "add", path).stderr
    assert json.loads(path.read_text()) == next_revision()


MODEL = """{
  "mcploom_model": 1, "name": "2020-01-01", "kind": "revision", "source": {"url": null, "sha256": "00"},
  "methods": {"ping": {"definition": "PingRequest", "senders": ["client"], "params": "Result", "result": "Result"}},
  "errors": {"ParseError": -32700},
  "types": {
    "PingRequest": {"type": "object", "properties": {"method": {"type": "string", "const": "ping"}}, "required": []},
    "Result": {"type": "object", "properties": {}, "required": []}
  }
}"""  # noqa: E501


def test_a_model_of_format_1_is_read_and_a_later_format_is_refused(tmp_path):
    path = tmp_path / "model.json"
    path.write_text(MODEL)
    assert load_model(path).methods["ping"].result == "Result"
    path.write_text(MODEL.replace('"mcploom_model": 1', '"mcploom_model": 2'))
    with pytest.raises(Exception, match="format 2"):
        load_model(path)


ODD_VALUES = [
    None,
    True,
    False,
    0,
    -1.5,
    "",
    "é\n",
    [],
    [[]],
    {},
    {"type": "object"},
    ref("Tool"),
    {"$ref": "#"},
]


def damage(document, rng):
    """Replaces or removes a few values, anywhere."""
    for _ in range(rng.randint(1, 4)):
        node = document["$defs"]
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8):
                break
            node = node[key]
        if rng.random() < 0.3:
            del node[key]
        else:
            node[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))
    return document


def test_a_damaged_schema_gives_a_model_or_one_line(tmp_path):
    statuses = set()
    for seed in range(30):
        save(tmp_path / "odd.json", damage(official_document(), random.Random(seed)))
        result = mcploom(tmp_path, "schema", "add", "odd.json", "--revision", "2027-03-01")
        assert len(result.stderr.splitlines()) == bool(result.exit_code), seed
        statuses.add(result.exit_code)
    assert statuses == {0, 2}
