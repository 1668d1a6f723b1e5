import os
import tomllib

import pytest

from tests.scaffold.support import contents, mcploom, project_module, python, save, tool


@pytest.fixture
def contract(tmp_path):
    return save(tmp_path / "tools.json", tools=[tool("ping")])


@pytest.mark.parametrize(
    ("folder", "name", "package"),
    [
        ("my-server", "my-server", "my_server"),
        ("2fa", "2fa", "server_2fa"),
        ("class", "class", "class_server"),
        ("time", "time", "time_server"),
        ("dotenv", "dotenv", "dotenv_server"),
        ("Acme.Tools", "Acme.Tools", "acme_tools"),
        ('Café "du" coin', "Cafe-du-coin", "cafe_du_coin"),
    ],
)
def test_any_name_gives_a_valid_project(tmp_path, contract, folder, name, package):
    mcploom("new", tmp_path / folder, "--from", contract)
    settings = tomllib.loads((tmp_path / folder / "pyproject.toml").read_text())["project"]
    assert (settings["name"], settings["scripts"]) == (name, {name: f"{package}.server:main"})
    assert project_module(tmp_path / folder, "server").server.name == name


@pytest.mark.parametrize("folder", ["名前", "mcploom", "pydantic", "pytest", "python"])
def test_a_name_that_cannot_work_gets_a_clear_message(tmp_path, contract, folder):
    assert "--name" in mcploom("new", tmp_path / folder, status=2)
    assert not (tmp_path / folder).exists()
    mcploom("new", tmp_path / folder, "--name", "fine", "--from", contract)


def test_a_folder_that_is_not_empty_is_left_alone(tmp_path, contract):
    before = contents(tmp_path)
    assert "is not empty" in mcploom("new", tmp_path, status=2)
    assert "cannot make a project" in mcploom("new", contract, status=2)
    assert contents(tmp_path) == before


def test_the_current_folder_can_be_filled(tmp_path, contract, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    mcploom("new", ".", "--from", contract)
    assert sorted(os.listdir()) == [
        ".github",
        ".gitignore",
        "README.md",
        "contract.json",
        "pyproject.toml",
        "src",
        "tests",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--template", "flask"], "decorators, skeleton, http"), (["--from", "missing.json"], "missing.json")],
)
def test_bad_options_leave_nothing_behind(tmp_path, options, message):
    assert message in mcploom("new", tmp_path / "shop", *options, status=2)
    assert not (tmp_path / "shop").exists()


def test_the_contract_test_fails_on_a_breaking_change(tmp_path):
    project = tmp_path / "shop"
    mcploom("new", project)
    server = project / "src/shop/server.py"
    server.write_text(server.read_text().replace("text: str) -> Note", "text: str, author: str) -> Note"))
    run = python("pytest", "tests/test_contract.py", cwd=project, PYTHONPATH="src")
    assert run.returncode == 1 and "author" in run.stdout


def test_a_users_template(tmp_path):
    template = tmp_path / "template"
    (template / "src/{{package}}").mkdir(parents=True)
    (template / ".git").mkdir()
    (template / ".git/HEAD").write_text("ref")
    (template / "src/{{package}}/main.py.jinja").write_bytes(b"\xef\xbb\xbfNAME = {{ name | quoted }}\r\n")
    (template / "run.sh").write_bytes(b"{{ as it is }} \xff")
    (template / "run.sh").chmod(0o755)
    project = tmp_path / "my-shop"
    mcploom("new", project, "--template", template)
    assert contents(project) == {
        project / "src/my_shop/main.py": b'NAME = "my-shop"\n',
        project / "run.sh": b"{{ as it is }} \xff",
    }
    assert os.access(project / "run.sh", os.X_OK)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jinja", "\n{% if %}", "a.jinja, line 2"),
        ("a.jinja", "{{ nmae }}", "'nmae' is undefined"),
        ("{{ '..' }}", "", "not a file in the project"),
    ],
)
def test_a_fault_in_a_users_template_is_named(tmp_path, name, text, message):
    (tmp_path / "template").mkdir()
    (tmp_path / "template" / name).write_text(text)
    assert message in mcploom("new", tmp_path / "shop", "--template", tmp_path / "template", status=2)
    assert not (tmp_path / "shop").exists()
