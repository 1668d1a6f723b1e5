import pytest

from mcploom import Client, Server
from mcploom.errors import MethodNotFoundError
from mcploom_protocol import types as core_types
from mcploom_protocol.extensions import tasks
from mcploom_protocol.extensions.tasks import types as task_types
from tests.generator.support import (
    NOTES_EXTENSION,
    NOTES_OVERLAY,
    TEXT,
    generate,
    mcploom,
    part,
    record,
    ref,
    save,
)

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    definitions = NOTES_EXTENSION["$defs"] | {
        "Icon": record({"glyph": TEXT}),
        "NoteFilter": record({}, {"noteIds": {"type": "array", "items": ref("NoteId")}}),
        "NoteId": TEXT,
        "NoteLockedError": record({"code": {"const": -31001}, "message": TEXT}),
    }
    save(folder / "notes.json", {"$defs": definitions})
    (folder / "notes.toml").write_text(NOTES_OVERLAY + '[attachments]\nSubscriptionFilter = "NoteFilter"')
    options = ["--schema", "notes.json", "--extension", "com.example/notes", "--overlay", "notes.toml"]
    package, result = generate(folder, *options)
    assert result.stderr == ""
    return package


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
async def test_a_made_up_extension_goes_from_schema_to_a_typed_call(package, revision):
    types, core, errors = (part(package, name) for name in ("extensions.notes.types", "types", "errors"))

    class Notes(part(package, "extensions.notes.server").ServerSkeleton):
        async def read_note(self, params, ctx):
            if params.note_id == "diary":
                raise errors.NoteLockedError("Locked")
            return types.ReadNoteResult(
                note=types.Note(note_id=params.note_id, body=core.TextContent(text="Milk"))
            )

    server = Server("notes", protocol=package)
    server.implement(Notes())
    async with Client(server, revision=revision, protocol=package) as client:
        assert client.server_capabilities.extensions["com.example/notes"]
        notes = client.using(part(package, "extensions.notes.client").ClientStubs)
        result = await notes.read_note("a")
        assert type(result) is types.ReadNoteResult
        assert result.note == types.Note(note_id="a", body=core.TextContent(text="Milk"))
        with pytest.raises(errors.NoteLockedError):
            await notes.read_note("diary")


async def test_a_server_without_the_extension_refuses_its_methods(package):
    async with Client(Server("bare")) as client:
        with pytest.raises(MethodNotFoundError):
            await client.using(part(package, "extensions.notes.client").ClientStubs).read_note("a")


def test_an_extension_adds_fields_to_core_types_and_keeps_its_own_namesakes(package):
    wanted = part(package, "types").SubscriptionFilter(note_ids=["a"]).to_wire()
    sent = package.revision("2026-07-28").project_params("subscriptions/listen", {"notifications": wanted})
    assert sent["notifications"] == {"noteIds": ["a"]}
    assert list(part(package, "extensions.notes.types").Icon.model_fields) == ["glyph"]
    assert "src" in part(package, "types").Icon.model_fields


def test_without_an_overlay_the_guesses_are_warnings(tmp_path):
    save(tmp_path / "notes.json", NOTES_EXTENSION)
    added = mcploom(tmp_path, "schema", "add", "notes.json", "--extension", "com.example/notes")
    assert "notes.toml" in added.stdout
    _, result = generate(tmp_path)
    assert "assuming of notes/read that the client sends it" in result.stderr


def test_the_tasks_extension_refers_to_the_cores_types():
    assert sorted(tasks.METHODS) == ["notifications/tasks", "tasks/cancel", "tasks/get", "tasks/update"]
    task = {"taskId": "t", "createdAt": "", "lastUpdatedAt": "", "ttlMs": None, "status": "input_required"}
    result = tasks.METHODS["tasks/get"].parse_result(
        task | {"inputRequests": {"a": {"method": "roots/list"}}}
    )
    assert type(result) is task_types.GetTaskResultInputRequired
    assert type(result.input_requests["a"]) is core_types.ListRootsRequest
