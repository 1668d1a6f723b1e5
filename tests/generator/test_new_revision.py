"""A new revision or extension is a regeneration, in a clone and from an installed copy."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.generator.support import NOTES_EXTENSION, NOTES_OVERLAY, next_revision, save
from tests.support import needs
from tests.support.official import REVISIONS

WIDGETS = Path(__file__).with_name("widgets.py")
SERVED = [
    "2027-03-01 [('bolt', 0.5), ('nut', None)]",
    *(f"{name} None hi" for name in REVISIONS),
    "2027-03-01 low hi",
]


def run(folder, *command, **variables):
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.fixture
def clone(tmp_path):
    """A repository with the working tree's files, so that uncommitted changes are tested too."""
    root = tmp_path / "clone"
    for name in ("runtime", "generated", "codegen", "schema", "templates"):
        shutil.copytree(needs.ROOT / name, root / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(needs.ROOT / name, root)
    git = [needs.program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["-c", "commit.gpgsign=false", "commit", "-m", "Copy"]):
        run(root, *git, *command)
    return root


def test_in_a_clone_a_new_revision_is_two_commands(clone, tmp_path):
    path = os.pathsep.join(str(clone / name) for name in ("runtime", "generated", "codegen"))
    mcploom = [sys.executable, "-m", "mcploom_codegen"]
    schema = save(tmp_path / "next.json", next_revision())
    run(clone, *mcploom, "schema", "add", schema, "--revision", "2027-03-01", PYTHONPATH=path)
    run(clone, *mcploom, "generate", PYTHONPATH=path)
    changed = {line[3:].partition("/")[0] for line in run(clone, "git", "status", "--porcelain")}
    assert changed == {"schema", "generated"}
    assert run(clone, sys.executable, WIDGETS, "mcploom_protocol", PYTHONPATH=path) == SERVED


@pytest.fixture(params=["wheel", "git URL"])
def installed(request, clone, tmp_path):
    """The scripts folder of an environment that has its own mcploom, and borrows the dependencies."""
    root = tmp_path / "environment"
    venv.create(root, symlinks=os.name != "nt")
    places = sysconfig.get_paths("venv", {"base": root, "platbase": root})
    Path(places["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    source = f"git+{clone.as_uri()}"
    if request.param == "wheel":
        run(clone, sys.executable, "-m", "hatchling", "build", "--target", "wheel")
        [source] = (clone / "dist").glob("*.whl")
    options = ["--no-deps", "--no-build-isolation", "--no-cache", "--no-config", "--no-index"]
    run(tmp_path, sys.executable, "-m", "uv", "pip", "install", "--python", root, *options, source)
    clone.rename(tmp_path / "gone")
    return Path(places["scripts"])


NOTES_PROGRAM = """
import anyio, mcploom, bindings
from bindings.extensions.notes import client, server, types
from bindings.types import TextContent

class Notes(server.ServerSkeleton):
    async def read_note(self, params, ctx):
        return types.ReadNoteResult(note=types.Note(note_id=params.note_id, body=TextContent(text="Milk")))

async def main():
    notes = mcploom.Server("notes", protocol=bindings)
    notes.implement(Notes())
    async with mcploom.Client(notes, protocol=bindings) as connection:
        print((await connection.using(client.ClientStubs).read_note("a")).note.body.text)

anyio.run(main)
print(mcploom.__file__)
"""


def test_an_installed_copy_generates_a_revision_and_an_extension_and_runs_them(installed, tmp_path):
    project = tmp_path / "project"
    (project / "schema" / "overlays" / "extensions").mkdir(parents=True)
    (project / "schema" / "overlays" / "extensions" / "notes.toml").write_text(NOTES_OVERLAY)
    save(project / "notes.json", NOTES_EXTENSION)
    save(project / "next.json", next_revision())
    mcploom, python = installed / "mcploom", installed / "python"
    run(project, mcploom, "schema", "add", "notes.json", "--extension", "com.example/notes")
    options = ["--schema", "next.json", "--revision", "2027-03-01", "--out", ".", "--package", "bindings"]
    run(project, mcploom, "generate", *options)
    assert run(project, python, WIDGETS, "bindings", PYTHONPATH=str(project)) == SERVED
    text, place = run(project, python, "-c", NOTES_PROGRAM)
    assert text == "Milk"
    assert Path(place).is_relative_to(installed.parent)


def test_the_demo_calls_a_server_through_fresh_bindings(tmp_path):
    run(
        tmp_path,
        sys.executable,
        "-m",
        "mcploom_codegen",
        "generate",
        "--out",
        ".",
        "--package",
        "demo_protocol",
    )
    lines = run(tmp_path, sys.executable, needs.ROOT / "scripts" / "demo_calls.py", PYTHONPATH=str(tmp_path))
    assert [line.split()[:5] for line in lines[1:]] == [
        [name, "add(1,", "2)", "=", "3"] for name in REVISIONS
    ]
