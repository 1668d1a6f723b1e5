import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mcploom_codegen.models import load_model, load_package
from tests.generator.support import generate, mcploom, next_revision, part, save
from tests.support import needs
from tests.support.official import REVISIONS

COMMITTED = needs.ROOT / "generated" / "mcploom_protocol"


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(COMMITTED, tmp_path / "out" / "mcploom_protocol")


def test_any_process_in_any_folder_gives_the_committed_bytes(tmp_path):
    (tmp_path / "ruff.toml").write_text("line-length = 40\n[format]\nquote-style = 'single'")
    command = [sys.executable, "-m", "mcploom_codegen", "generate", "--out", ".", "--package", "other"]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")
    assert contents(tmp_path / "other") == contents(COMMITTED)


def test_check_names_what_is_out_of_date_and_generate_mends_it(copy, tmp_path):
    (copy / "client.py").write_text((copy / "client.py").read_text() + "# edited\n")
    (copy / "server.py").write_bytes((copy / "server.py").read_bytes().replace(b"\n", b"\r\n"))
    (copy / "table.py").rename(copy / "left_over.py")
    result = mcploom(tmp_path, "generate", "--out", "out", "--check")
    assert (result.exit_code, result.stdout.split()[-3:]) == (1, ["client.py", "left_over.py", "table.py"])
    assert (copy / "left_over.py").exists()
    assert mcploom(tmp_path, "generate", "--out", "out").exit_code == 0
    assert contents(copy) == contents(COMMITTED)


def test_a_folder_with_someones_own_file_is_left_alone(copy, tmp_path):
    (copy / "types" / "mine.py").write_text("x = 1")
    before = contents(tmp_path)
    result = mcploom(tmp_path, "generate", "--out", "out")
    [line] = result.stderr.splitlines()
    assert (result.exit_code, "types/mine.py" in line) == (2, True)
    assert contents(tmp_path) == before


def test_a_run_that_fails_while_writing_leaves_the_old_output_whole(copy, tmp_path, monkeypatch):
    (copy / "table.py").unlink()
    before, write = contents(tmp_path), Path.write_bytes

    def fill_the_disk(path, data):
        if path.is_relative_to(tmp_path) and path.name == "projection.py":
            raise OSError(28, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    assert "No space left" in mcploom(tmp_path, "generate", "--out", "out").stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--out DIR"),
        (["--out", "out", "--package", "my-bindings"], "Python can import"),
        (["--out", "out", "--revision", "2027-03-01"], "need --schema"),
        (["--schema", "next.json"], "needs --out"),
    ],
)
def test_bad_usage_names_the_cause(arguments, cause, tmp_path):
    result = mcploom(tmp_path, "generate", *arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


def test_the_models_can_be_recovered_from_a_package():
    assert load_package(COMMITTED) == [load_model(name) for name in REVISIONS]


def test_a_schemas_descriptions_are_carried_over_and_stay_text(tmp_path):
    document = next_revision()
    odd = 'Ends """ here\\N{x} {{ 7 * 7 }} {% raw %}\\'
    widget = document["$defs"]["Widget"]
    widget["description"] = odd
    keys = ["from", "self", "model_config", "a-b", "a_b", "3d", "", "list", "Widget", odd]
    widget["properties"] |= {key: {"type": "string", "description": odd} for key in keys}
    widget["properties"]["kind"] = {
        "enum": [odd, "b"],
        "x-python-type": "os.system",
        "customTypePath": "os.system",
    }
    document["$defs"]["ListWidgetsRequest"]["properties"]["params"] = widget
    package, _ = generate(
        tmp_path, "--schema", save(tmp_path / "s.json", document), "--revision", "2027-03-01"
    )
    types = part(package, "types")
    assert types.Widget.__doc__.startswith(odd)
    assert "tool" in types.Tool.__doc__ and "offers to a model" not in types.Tool.__doc__
    wire = {key: key for key in keys} | {"name": "w", "kind": odd}
    assert types.Widget.from_wire(wire).to_wire() == wire
    assert not types.Widget.from_wire(wire).model_extra
    assert callable(part(package, "client").ClientStubs.list_widgets)


@pytest.mark.parametrize(
    ("overlay", "cause"),
    [
        ("deprecated = ['Gadget']", "the entry for Gadget matches nothing"),
        ("[methods]\n'gadgets/list' = { senders = ['client'] }", "gadgets/list matches nothing"),
        ("[[patches]]\nat = 'Widget/properties/name/type'\nold = 'integer'\nnew = 'number'", "does not find"),
        ("[[patches]]\nat = 'Widget/properties/name/type'\nold = 'string'\nnew = 'text'", "'text'"),
        ("depreciated = []", "depreciated"),
        ("[methods", "is not TOML"),
    ],
)
def test_a_mistake_in_an_overlay_is_an_error(overlay, cause, tmp_path):
    save(tmp_path / "2027-03-01.json", next_revision())
    (tmp_path / "o.toml").write_text(overlay)
    result = mcploom(
        tmp_path, "generate", "--out", "out", "--schema", "2027-03-01.json", "--overlay", "o.toml"
    )
    [line] = result.stderr.splitlines()
    assert (result.exit_code, "o.toml" in line, cause in line) == (2, True, True), line
